"""The benchmarks of `make test-gpu` work, on the CPU and with a tiny shape."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.usefixtures("postgres")
def test_its_benchmarks_run_and_their_answers_agree():
    command = [sys.executable, "-m", "benchmarks", "killed_worker", "rates", "--model=tiny"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 2 + 1 + 4 * 3  # a heading, the workers, four stages
