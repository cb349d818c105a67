"""Real `nmph` processes, forked from a server that has already imported torch."""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import time

from nmph_db import cli
from nmph_db.runner.planning import plan
from nmph_db.runner.working import stages
from tests.helpers import Finished

# Only a hang takes this long.
PATIENCE_SECONDS = 240

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "alembic.command",
        "nmph_db.api.database",
        "nmph_db.cli",
        "nmph_db.lm.loading",
        "nmph_db.runner.working.stages",
        "psutil",
        "psycopg",
        "pytest",
        "tests.lab.faults",
        "tests.lab.warm_up",
    ]
)


def wait_until(condition, what):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return value


class Child:
    """`nmph` with `arguments`, after each of `faults` has been called in the new process."""

    def __init__(self, stem, arguments, faults, environment):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        self._out.touch()
        self._err.touch()
        self._process = CONTEXT.Process(
            target=_main,
            args=(list(map(str, arguments)), faults, os.environ | environment, stem),
            daemon=True,
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def alive(self):
        return self._process.is_alive()

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def send(self, number):
        if self.alive:
            os.kill(self.pid, number)

    def wait_until(self, condition, what):
        """Fails at once if the process ends first."""

        def holds():
            alive, value = self.alive, condition()
            assert value or alive, f"the process ended before {what}:\n{self.err}"
            return value

        return wait_until(holds, what)

    def wait_to_say(self, text):
        self.wait_until(lambda: text in self.err, f"it said {text!r}")

    def finish(self):
        self._process.join(PATIENCE_SECONDS)
        assert not self.alive, f"the process hangs:\n{self.err}"
        return Finished(self._process.exitcode, self.out, self.err)

    def succeed(self):
        finished = self.finish()
        assert finished.code == 0, finished.err
        assert "Traceback" not in finished.err, finished.err
        return finished


class Children:
    """Starts processes, and leaves none behind."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def __call__(self, *arguments, faults=(), env=None):
        stem = self._folder / f"process-{len(self._started)}"
        self._started.append(Child(stem, arguments, faults, env or {}))
        return self._started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for child in self._started:
            child.send(signal.SIGKILL)
            child.finish()


def _main(arguments, faults, environment, stem):
    gc.freeze()  # or every child would spend a second on a walk through torch's objects
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # the server has settled on one, from its own TMPDIR
    os.chdir(stem.parent)
    for descriptor, suffix in ((1, ".out"), (2, ".err")):
        os.dup2(os.open(stem.with_suffix(suffix), os.O_WRONLY | os.O_APPEND), descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background pytest ignores it
    # A commit for every search step and every few pairs, so that a tiny model makes many.
    stages.CHECKPOINT_SECONDS, plan.TASK_TOKENS = 0, 60
    for fault in faults:
        fault()
    sys.argv = ["nmph", *arguments]
    cli.main()
