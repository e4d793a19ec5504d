import asyncio
import json
import socket
import sys

from tests.probes.rig import at


def contract(*command, more=""):
    return f"pipelines: {{orders: {{probe: {{restore: {{command: {json.dumps(command)}, {more}}}}}}}}}"


def python(script, *args, more=""):
    return contract(sys.executable, "-c", script, *args, more=more)


async def test_arguments_reach_the_command_untouched_by_any_shell(rig, tmp_path):
    script = "import sys; open(sys.argv[1], 'w').write(sys.argv[2])"
    (seen,) = await rig.start(
        python(script, str(tmp_path / "out"), "${WORDS} $${HOME}"), WORDS="a; $(b) *"
    ).look()
    assert (seen.check, seen.error) == ("restore", None)
    assert (tmp_path / "out").read_text() == "a; $(b) * ${HOME}"


async def test_a_failure_gives_the_status_and_the_last_error_line_without_secrets(rig):
    script = "import os, sys; exit('noise\\n' * 10**5 + ' '.join(os.getenv(k, '-') for k in sys.argv[1:]))"
    text = python(script, "PGPASSWORD", "DB", "FRESHNESS_URL", more="env: {DB: '${SOURCE}'}")
    secrets = {"PGPASSWORD": "hunter2", "SOURCE": "postgresql://a:b@c/d", "FRESHNESS_URL": "x"}
    (seen,) = await rig.start(text, **secrets).look()
    assert seen.error == "the command exited with status 1: ${PGPASSWORD} ${SOURCE} -"


async def test_a_missing_program_fails_the_test(rig, tmp_path):
    (seen,) = await rig.start(contract(str(tmp_path / "absent"))).look()
    assert "No such file" in seen.error


async def test_a_test_that_overruns_fails_and_its_children_are_ended(rig):
    script = "import os, socket, sys, time; line = socket.create_connection(('127.0.0.1', sys.argv[1]))"
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        (seen,) = await rig.start(
            python(f"{script}; os.fork(); time.sleep(60)", port, more="timeout: 1s")
        ).look()
        assert seen.error == "timed out after 1s"
        server.settimeout(5)
        with server.accept()[0] as line:
            line.settimeout(5)
            # The line closes only when both processes are gone.
            assert line.recv(1) == b""


async def test_a_command_that_leaves_a_child_behind_passes_at_once(rig):
    (seen,) = await rig.start(
        python("import os, time; os.fork() or time.sleep(60)", more="timeout: 30s")
    ).look()
    assert seen.error is None


async def test_a_restart_neither_repeats_nor_skips_a_test(rig):
    text = python("pass", more="every: 6h")
    assert rig.start(text, "03:00").checks[0].next_run(at("03:00")) == at("03:00")
    await rig.look()
    assert rig.start(text, "04:00").checks[0].next_run(at("04:00")) == at("09:00")
    cut_short = asyncio.create_task(rig.start(python("import time; time.sleep(60)"), "09:00").look())
    await asyncio.sleep(0.1)
    cut_short.cancel()
    await asyncio.wait([cut_short])
    assert rig.start(text, "09:01").checks[0].next_run(at("09:01")) == at("09:00")
