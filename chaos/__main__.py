"""Strike real workers with faults, and check that no alert is lost, repeated or invented."""

import shutil
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks import report
from chaos.faults import KINDS, plan
from chaos.fleet import ChaosError
from chaos.run import run

TAKEOVER_GOAL_SECONDS = 15
_MOST_FINDINGS_SHOWN = 10


def show(results):
    faults, findings, takeovers = results["faults"], results["findings"], results["takeover_seconds"]
    report.print_table("Faults", ["kind", "count"], [*faults.items(), ("all", sum(faults.values()))])
    report.print_table("Checked", ["what", "count"], list(results["checked"].items()))
    report.print_table("Outcome", ["what", "count"], [(name, len(found)) for name, found in findings.items()])
    print(f"\nSeed {results['seed']}, {results['seconds']} s.")
    if takeovers:
        seconds = report.show_spread(report.spread(takeovers), ".1f")
        print(f"Watched again {seconds} s after a worker was killed; the goal is {TAKEOVER_GOAL_SECONDS} s.")
    if results["full_disk_by"]:
        print(f"Disks were filled by {results['full_disk_by']}.")
    for name, found in findings.items():
        for each in found[:_MOST_FINDINGS_SHOWN]:
            print(f"{name}: {each}")


def main():
    parser = report.parser(__doc__)
    parser.add_argument("--faults", type=int, default=200, metavar="N")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    parser.add_argument("--rate", type=int, default=1000, help="healthy events a second")
    parser.add_argument("--without-transaction", action="store_true", help="sabotage: the run must fail")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    rounds = plan(options.faults, options.seed, options.only)
    sabotage = ["--without-transaction"] if options.without_transaction else []
    try:
        results = run(folder, rounds, options.seed, options.rate, sabotage)
    except ChaosError as error:
        print(f"{error}\nThe logs are in {folder}.", file=sys.stderr)
        return 2
    show(results)
    report.write_json(options.json, results)
    if any(results["findings"].values()):
        print(f"FAILED. The logs are in {folder}.")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
