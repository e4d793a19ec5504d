"""Installed as a user would: outside the checkout, and with the newest dependencies that it allows."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import on_call
from tests.support.processes import ROOT, Tracker, now_ms, wait_for


def call(*command, **settings):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def uv(*arguments):
    return call(sys.executable, "-m", "uv", *arguments)


def built_wheel(folder):
    uv("build", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """Of the files as they are now, committed or not."""
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        call(*git, *step)
    return f"git+file://{folder}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_it_runs_the_demo_and_a_worker(source, tmp_path, monkeypatch, broker, app_id):
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", source(tmp_path / "source"))
    installed = tmp_path / "env" / "bin" / "freshness"
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(os.environ, "PYTHONPATH", raising=False)
    assert "silent" in call(installed, "demo", "--duration", "6s").lower()

    worker = Tracker(tmp_path, on_call.SLAS, "--broker", broker, "--app-id", app_id)
    worker.command[:3] = [installed]
    with worker:
        worker.post(on_call.run_at(now_ms(), "ml_features", rows=0))
        wait_for(lambda: worker.alerts(type="silent_success"))
