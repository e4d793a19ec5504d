"""The harness itself, on faults that are quickly over. `make chaos` has the others."""

import json
import os
import subprocess
import sys

from tests.support.processes import ROOT

QUICK_FAULTS = [
    "kill_at_alerts_written",
    "kill_at_committing",
    "kill_at_all_committed",
    "wiped_folder",
    "corrupt_folder",
    "aborted_transaction",
    "added_partition",
    "kill_in_recovery",
    "frozen_worker",
]


def chaos(folder, kinds, *options):
    command = [sys.executable, "-m", "chaos", "--faults", str(len(kinds)), "--only", *kinds, *options]
    results = folder / "results.json"
    env = os.environ | {"TMPDIR": str(folder)}
    code = subprocess.call([*command, "--rate", "300", "--json", results], cwd=ROOT, env=env)
    assert results.exists(), "the run did not reach its end"
    return code, json.loads(results.read_text())


def test_no_alert_is_lost_repeated_or_invented(tmp_path):
    code, results = chaos(tmp_path, QUICK_FAULTS)
    assert {name: found for name, found in results["findings"].items() if found} == {}
    assert results["faults"] == dict.fromkeys(QUICK_FAULTS, 1)
    assert results["checked"]["episodes_expected"] > 100
    assert results["checked"]["pages"] and results["checked"]["refusals"]
    assert code == 0


def test_without_the_transaction_alerts_are_repeated_and_the_run_fails(tmp_path):
    code, results = chaos(tmp_path, ["kill_at_alerts_written"] * 2, "--without-transaction")
    assert results["findings"]["repeated"]
    assert code == 1
