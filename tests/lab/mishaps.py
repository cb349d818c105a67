"""Runs that have failed, and a database that hangs."""

import traceback
from contextlib import contextmanager, suppress

import psutil
import psycopg
import pytest

from nmph_db.store.queries import watchdog
from nmph_db.store.queue.leases import Queue

CUDA_ERROR = (
    "CUDA error: device-side assert triggered\n"
    "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
    "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
)


def traceback_of(error, earlier=None):
    try:
        try:
            raise earlier or error
        except Exception:
            if earlier:
                raise error from earlier
            raise
    except Exception:
        return traceback.format_exc()


def fail(db, run_id, message=CUDA_ERROR):
    """A worker fails the run's first task for good, and leaves."""
    queue = Queue(db.store, "cpu", 60)
    while claim := queue.claim(run_id, 0):
        queue.fail(claim, traceback_of(RuntimeError(message)))
    queue.hand_back(sign_off=True)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "SLOW_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "ANSWER_SECONDS", 1.0)


@contextmanager
def hanging(postgres, url, how, table="tasks"):
    """The test's own server is `frozen`, or a table of its store is `locked`."""
    if how == "locked":
        with psycopg.connect(url) as connection:
            connection.execute(f"LOCK TABLE {table}")
            yield
        return
    server = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
    server.suspend()
    children = server.children()
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (server, *children):
            with suppress(psutil.NoSuchProcess):
                process.resume()
