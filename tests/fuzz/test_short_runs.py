"""A few seconds of each fuzzer. `make fuzz` runs them for longer."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "target, cases, accepted", [("text", 150, "parsed"), ("saved", 300, "loaded")]
)
def test_no_case_fails(target, cases, accepted):
    # The fuzzer forks, which is not safe in a process where other tests have left threads.
    command = [sys.executable, "-m", "tests.fuzz", target, f"--cases={cases}", "--seconds=500"]
    finished = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    # A reader that refused everything would pass too.
    assert int(re.search(rf"(\d+) {accepted}", finished.stdout)[1]) > cases // 5
