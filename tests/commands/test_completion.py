import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("typed", "offered"), [("re", "replay report retire"), ("status --cont", "--contracts")]
)
def test_the_documented_line_makes_bash_complete(typed, offered):
    script = f"""
    eval "$(_FRESHNESS_COMPLETE=bash_source freshness)"
    COMP_WORDS=(freshness {typed}) COMP_CWORD={len(typed.split())}
    _freshness_completion freshness
    echo "${{COMPREPLY[*]}}"
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=env)
    assert result.stdout.strip() == offered, result.stderr
