"""Mishaps, each set up inside a child process by calling it."""

import ctypes
import importlib
import itertools
import os
import resource
import signal
import sqlite3
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import psutil
import sqlalchemy as sa

from nmph_db import host, output_folder
from nmph_db.records import Attempt, Outcome, Step
from nmph_db.runner import models
from nmph_db.runner.working import stages
from nmph_db.runner.working.worker import Worker
from nmph_db.store.access import schema, sqlite_file
from nmph_db.store.queue import leases
from nmph_db.store.queue.leases import Queue
from nmph_db.store.writing import copying

MOMENTS = ("before", "inside", "after")


@dataclass
class AtCommit:
    """Act before, inside or after the transaction of this process's `nth` commit of `stage`.

    The stage `trajectory` means a search step that neither begins nor ends its attempt.
    """

    stage: str | None = None
    nth: int = 1
    moment: str = "before"

    def act(self):
        raise NotImplementedError

    def __call__(self):
        plain_commit, plain_write = Queue.commit, leases.write_records
        count, due = itertools.count(1), False

        def reach(moment):
            if due and moment == self.moment:
                self.act()

        def write_records(*arguments):
            plain_write(*arguments)
            reach("inside")

        def commit(own, claim, content):
            nonlocal due
            stepping = {row.search_id for row in content.records if isinstance(row, Step)}
            ends = {row.search_id for row in content.records if isinstance(row, Attempt | Outcome)}
            midway = bool(stepping - ends)
            chosen = self.stage in (None, claim.stage) or (self.stage == "trajectory" and midway)
            due = chosen and next(count) == self.nth
            reach("before")
            plain_commit(own, claim, content)
            reach("after")

        Queue.commit, leases.write_records = commit, write_records


@dataclass
class Signal(AtCommit):
    number: int = signal.SIGKILL

    def act(self):
        signal.raise_signal(self.number)


class FreezeBetweenWrites(AtCommit):
    """SIGSTOP, but not during a heartbeat, whose lock on SQLite would hold everyone up."""

    def __call__(self):
        self._beating, plain = threading.Lock(), Queue.heartbeat

        def heartbeat(own):
            with self._beating:
                plain(own)

        Queue.heartbeat = heartbeat
        super().__call__()

    def act(self):
        with self._beating:
            signal.raise_signal(signal.SIGSTOP)


@dataclass
class SwallowedSignal(Signal):
    def act(self):
        _signal_in_finaliser(self.number)


@dataclass
class Pause(AtCommit):
    """Say `paused`, and go on once the file `until` exists. Heartbeats continue."""

    until: Path | None = None

    def act(self):
        say("paused")
        while not (self.until and self.until.exists()):
            time.sleep(0.02)


@dataclass
class SignalSoon(AtCommit):
    """A signal from another thread, at whatever line is running `delay` seconds later.

    It lands within two further commits, however the machine is loaded.
    """

    number: int = signal.SIGKILL
    delay: float = 0.0

    def __call__(self):
        Pause(self.stage, self.nth + 2)()
        super().__call__()

    def act(self):
        threading.Timer(self.delay, os.kill, (os.getpid(), self.number)).start()


@dataclass
class Failing:
    """Tasks of `stage` raise, in every run or in the named one, each time or the first `times`."""

    stage: str
    run: str | None = None
    times: float = float("inf")
    message: str = "the tensor is on fire"

    def __call__(self):
        plain, count = stages.compute, itertools.count(1)

        def compute(context, claim):
            chosen = claim.stage == self.stage and self.run in (None, context.run.name)
            if chosen and next(count) <= self.times:
                raise RuntimeError(self.message)
            return plain(context, claim)

        stages.compute = compute


@dataclass
class SayComputed:
    """Say `computed` after each task of `stage`, before its last commit."""

    stage: str

    def __call__(self):
        plain = Worker.perform

        def perform(own, context, claim):
            last = plain(own, context, claim)
            if claim.stage == self.stage:
                say("computed")
            return last

        Worker.perform = perform


@dataclass
class HoldTasks:
    """Compute no task of `stage` until the file `until` exists."""

    stage: str
    until: Path

    def __call__(self):
        plain = Worker.perform

        def perform(own, context, claim):
            while claim.stage == self.stage and not self.until.exists():
                time.sleep(0.02)
            return plain(own, context, claim)

        Worker.perform = perform


@dataclass
class HoldLoading:
    """Say `stuck` and go no further, on loading the model in `folder`."""

    folder: Path

    def __call__(self):
        plain = models.preload

        def preload(info, *others):
            if info.name == str(self.folder):
                say("stuck")
                threading.Event().wait()
            plain(info, *others)

        models.preload = preload


@dataclass
class DieInCopy:
    """SIGKILL once a copy has written `table`."""

    table: str

    def __call__(self):
        plain = copying._copy_rows

        def copy_rows(*arguments):
            plain(*arguments)
            if arguments[-1].name == self.table:
                signal.raise_signal(signal.SIGKILL)

        copying._copy_rows = copy_rows


@dataclass
class DieInMigration:
    """SIGKILL after the `nth` statement of a migration that changes anything."""

    nth: int

    def __call__(self):
        count = itertools.count(1)

        @sa.event.listens_for(sa.Engine, "after_cursor_execute")
        def after(connection, cursor, statement, *details):
            changes = ("CREATE", "DROP", "ALTER", "INSERT", "UPDATE", "DELETE", "GRANT")
            if statement.lstrip().startswith(changes) and next(count) == self.nth:
                signal.raise_signal(signal.SIGKILL)


def patient_upgrade():
    """On a busy machine, another process's upgrade can outlast the usual wait for its lock."""
    schema.LOCK_SECONDS = 240


def die_in_backup():
    def backup(source, target):
        def die(*progress):
            signal.raise_signal(signal.SIGKILL)

        sqlite3.Connection.backup(source, target, pages=10, progress=die)

    sqlite_file.Connection.backup = backup


@dataclass
class Together:
    """Wait until `count` processes have got this far."""

    folder: Path
    count: int

    def __call__(self):
        (self.folder / f"ready-{os.getpid()}").touch()
        while len(list(self.folder.glob("ready-*"))) < self.count:
            time.sleep(0.002)


@dataclass
class FileSizeLimit:
    size: int

    def __call__(self):
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.size, self.size))


@dataclass
class EnterMounts:
    """See the file systems that the process `pid` sees."""

    pid: int

    def __call__(self):
        libc, file_system_state = ctypes.CDLL(None), 0x200  # CLONE_FS
        assert libc.unshare(file_system_state) == 0
        assert libc.setns(os.open(f"/proc/{self.pid}/ns/mnt", os.O_RDONLY), 0) == 0


@dataclass
class Mounted:
    """The system lists `folder` as a mount of `kind`, between two of other kinds."""

    folder: Path
    kind: str = "nfs4"

    def __call__(self, patch=setattr):
        mounts = {"/": "ext4", str(self.folder): self.kind, f"{self.folder}/sto": "cifs"}
        listed = [SimpleNamespace(mountpoint=at, fstype=kind) for at, kind in mounts.items()]
        patch(psutil, "disk_partitions", lambda everything: listed)


@dataclass
class BrokenOutput:
    """Standard output and error lead to a closed `pipe`, a closed `terminal` or a `full` disk."""

    kind: str
    descriptors: tuple = (1, 2)

    def __call__(self):
        if self.kind == "full":
            ours = os.open("/dev/full", os.O_WRONLY)
        else:
            theirs, ours = os.pipe() if self.kind == "pipe" else os.openpty()
        for descriptor in self.descriptors:
            os.dup2(ours, descriptor)
        if self.kind == "pipe":
            os.close(theirs)
        elif self.kind == "terminal":  # only once the worker has taken it for one
            plain = stages.compute

            def compute(context, claim):
                stages.compute = plain
                os.close(theirs)
                return plain(context, claim)

            stages.compute = compute


@dataclass
class BecomeUser:
    uid: int

    def __call__(self):
        # That user may have no right to the installation, so import what reading needs.
        importlib.import_module("sqlalchemy.dialects.sqlite")
        os.setgroups([])
        os.setgid(self.uid)
        os.setuid(self.uid)


def _signal_in_finaliser(number):
    """Python drops any exception that is raised there."""
    type("Finalised", (), {"__del__": lambda _: signal.raise_signal(number)})()


def swallowed_sigterm_at_start():
    Worker.device_label = lambda own: _signal_in_finaliser(signal.SIGTERM) or "cpu"


def endless_lease():
    """A test then hangs if anyone waits for this process's lease to run out."""
    plain = Queue.__init__
    Queue.__init__ = lambda own, store, device, _, scope: plain(own, store, device, 86_400, scope)


def on_another_host():
    """Others then learn of this process's death only from its lease."""
    host.process_space = lambda: f"host of {os.getpid()}"


def stall_export():
    output_folder.move_all = lambda *arguments: say("stalled") or threading.Event().wait()


def say(text):
    print(text, file=sys.stderr, flush=True)


def is_stopped(child):
    return psutil.Process(child.pid).status() == psutil.STATUS_STOPPED
