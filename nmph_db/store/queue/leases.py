"""Claim work under a lease, and commit its rows together with its mark."""

from __future__ import annotations

import math
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from nmph_db import host
from nmph_db.errors import StoreError
from nmph_db.records import Record
from nmph_db.store.access.connection import Store, now
from nmph_db.store.columns import table_of
from nmph_db.store.models import Run
from nmph_db.store.queries.catalog import in_scope
from nmph_db.store.queue import presence, refusals
from nmph_db.store.queue.models import UNFINISHED, WAVES_PER_REVISION, Task, WorkEntry, Worker
from nmph_db.store.queue.presence import ANY_RUN, Scope
from nmph_db.store.writing.inserts import insert_rows
from nmph_db.store.writing.results import write_records

# Three errors in a row fail a task, and so do twelve holders that die without committing.
MAX_STRIKES = 12
STRIKES_PER_ERROR = 4
# A worker that is told to stop does not wait for ever on a commit or a lock.
SIGN_OFF_SECONDS = 4.0
# However short the lease, a busy machine needs this long between a transaction's statements.
SHORTEST_IDLE_SECONDS = 5.0
_NO_LEASE = {"lease_token": None, "lease_expires_at": None}
_HOLDERS_DIED = "Its workers kept dying or falling silent. They may be running out of memory."


class LeaseLostError(Exception):
    """The task was taken over, cancelled or deleted, so nothing was written."""


class NewTask(NamedTuple):
    stage: str
    payload: dict[str, Any]
    size: int = 1


class Front(NamedTuple):
    """The first unfinished wave of a run."""

    run_id: int
    run_name: str
    model_id: int
    wave: int
    claimable: int
    held: int


@dataclass
class Claim:
    run_id: int
    wave: int
    number: int
    stage: str
    payload: dict[str, Any]
    token: str
    since: float = field(default_factory=time.monotonic)

    @property
    def revision(self) -> int:
        return self.wave // WAVES_PER_REVISION


@dataclass
class Commit:
    """What one transaction writes. `then` holds the waves that follow this task."""

    records: Sequence[Record] = ()
    done: bool = True
    progress: int = 0
    result: dict[str, Any] | None = None
    then: Sequence[Sequence[NewTask]] = ()


class Queue:
    """One worker's access to the work of every run."""

    def __init__(
        self, store: Store, device: str, lease_seconds: float, scope: Scope = ANY_RUN
    ) -> None:
        self._store = store
        self._device = device
        self._lease = timedelta(seconds=lease_seconds)
        self._idle_seconds = max(lease_seconds, SHORTEST_IDLE_SECONDS)
        self._claims: list[Claim] = []
        self._committing: Any = None  # the driver's connection
        self.worker_id = presence.register(store, device, self._lease, scope)
        self._scope = scope

    def fronts(self) -> list[Front]:
        """Where each unfinished run in this worker's scope stands, oldest run first."""
        first_wave = (
            sa.select(Task.wave)
            .where(Task.run_id == Run.id, UNFINISHED)
            .order_by(Task.wave)
            .limit(1)
            .scalar_subquery()
        )
        runs = sa.select(Run.id, Run.name, Run.model_id, first_wave.label("wave"))
        front = runs.where(Run.cancelled_at.is_(None), *in_scope(self._scope)).subquery()
        with self._store.read() as connection:
            claimable = _claimable(connection)
            rows = connection.execute(
                sa.select(
                    *front.c,
                    sa.func.count().filter(claimable),
                    sa.func.count().filter(Task.state == "running", ~claimable),
                )
                .join(Task, (Task.run_id == front.c.id) & (Task.wave == front.c.wave))
                .where(UNFINISHED)
                .group_by(*front.c)
                .order_by(front.c.id)
            )
            return [Front._make(row) for row in rows]

    def claim(self, run_id: int, wave: int, *, besides: Claim | None = None) -> Claim | None:
        """Take a free task of a run's front wave, or one whose lease has expired.

        `besides` is a task of that wave which this worker keeps, as it has yet to commit it.
        """
        kept = [besides] if besides else []
        # A claim that is lost only leaves its holder unable to commit.
        with self._store.write(self._idle_seconds, lasting=False) as connection:
            moment = now(connection)
            task = connection.execute(
                sa.select(Task.number, Task.stage, Task.payload, Task.state, Task.strikes)
                .where(Task.run_id == run_id, Task.wave == wave, UNFINISHED)
                .where(_claimable(connection, moment), *(Task.number != k.number for k in kept))
                .where(sa.exists().where(Run.id == run_id, Run.cancelled_at.is_(None)))
                .order_by(Task.number)
                .limit(1)
                .with_for_update(skip_locked=True, of=Task)
            ).first()
            if task is None:
                return None
            update = sa.update(Task).filter_by(run_id=run_id, wave=wave, number=task.number)
            strikes = task.strikes + (task.state == "running")
            if strikes >= MAX_STRIKES:
                connection.execute(update.values(state="failed", error=_HOLDERS_DIED, **_NO_LEASE))
                return None
            claim = Claim(run_id, wave, task.number, task.stage, task.payload, uuid4().hex)
            connection.execute(
                update.values(
                    state="running",
                    strikes=strikes,
                    result=None,  # the refusals of other workers
                    worker_id=self.worker_id,
                    lease_token=claim.token,
                    lease_expires_at=moment + self._lease,
                )
            )
        # In the order in which everyone locks tasks.
        self._claims = sorted([*kept, claim], key=lambda held: held.number)
        return claim

    def refuse(self, front: Front, cause: str | None) -> None:
        """Tell the lab why this worker cannot take a run, or with None that it can after all."""
        with self._store.write(self._idle_seconds) as connection:
            moment = now(connection)
            of_wave = (Task.run_id == front.run_id) & (Task.wave == front.wave)
            task = connection.execute(
                sa.select(Task.number, Task.result)
                .where(of_wave, UNFINISHED, _claimable(connection, moment))
                .order_by(Task.result.is_(None), Task.number)  # a run's refusals stay together
                .limit(1)
                .with_for_update()
            ).first()
            if task:
                said = None if cause is None else _storable(cause)
                result = refusals.updated(task.result, self.worker_id, moment, said)
                update = sa.update(Task).where(of_wave, Task.number == task.number)
                connection.execute(update.values(result=result))

    def commit(self, claim: Claim, commit: Commit) -> None:
        """Write rows and mark the task, or raise `LeaseLostError` and write nothing."""
        seconds, claim.since = time.monotonic() - claim.since, time.monotonic()
        with self._store.write(self._idle_seconds) as connection, self._cancellable(connection):
            moment = now(connection)
            mark: dict[str, Any] = (
                {"state": "done", "progress": Task.size, "result": commit.result, **_NO_LEASE}
                if commit.done
                else {"progress": commit.progress, "lease_expires_at": moment + self._lease}
            )
            mark |= {"seconds": Task.seconds + seconds, "strikes": 0, "error": None}
            if not connection.execute(_fenced(claim).values(mark)).rowcount:
                raise LeaseLostError
            write_records(connection, claim.run_id, commit.records)
            followers = [
                {"run_id": claim.run_id, "wave": wave, "number": number, **task._asdict()}
                for wave, tasks in enumerate(commit.then, claim.wave + 1)
                for number, task in enumerate(tasks)
            ]
            insert_rows(connection, table_of(Task), followers)
            connection.execute(
                sa.insert(WorkEntry).values(
                    run_id=claim.run_id,
                    uuid=uuid4().hex,
                    wave=claim.wave,
                    number=claim.number,
                    stage=claim.stage,
                    user_name=host.user_name(),
                    host=socket.gethostname(),
                    device=self._device,
                    versions=host.versions(),
                    seconds=seconds,
                    committed_at=moment,
                )
            )

    @contextmanager
    def _cancellable(self, connection: sa.Connection) -> Iterator[None]:
        self._committing = connection.connection.driver_connection
        try:
            yield
        finally:
            self._committing = None

    def cancel_commit(self) -> None:
        """End the statement on which another thread's commit is stuck, and so free its task."""
        if (driver := self._committing) and not self._store.is_sqlite:
            with suppress(StoreError), self._store.translating():
                driver.cancel_safe(timeout=SIGN_OFF_SECONDS)

    def fail(self, claim: Claim, traceback: str) -> None:
        """Hand a task back after an error, or mark it failed if it keeps failing."""
        strikes = Task.strikes + STRIKES_PER_ERROR
        with self._store.write(self._idle_seconds) as connection:
            connection.execute(
                _fenced(claim).values(
                    state=sa.case((strikes >= MAX_STRIKES, "failed"), else_="pending"),
                    strikes=strikes,
                    error=_storable(traceback),
                    **_NO_LEASE,
                )
            )

    def heartbeat(self) -> None:
        """Renew this worker's presence and its leases."""
        claims = self._claims
        with self._store.write(self._idle_seconds) as connection:
            moment = now(connection)
            for claim in claims:
                connection.execute(_fenced(claim).values(lease_expires_at=moment + self._lease))
            connection.execute(
                self._own_row().values(heartbeat_at=moment, expires_at=moment + self._lease)
            )

    def announce(self, run_id: int | None) -> None:
        """Record which run this worker is on, so that the run counts as running."""
        with self._store.write(self._idle_seconds) as connection:
            connection.execute(self._own_row().values(run_id=run_id))

    def expire_dead_holders(self) -> None:
        """End the leases of workers known to be dead, so that nobody waits them out."""
        with self._store.read() as connection:
            moment = now(connection)
            holders = sa.select(Task.worker_id).where(UNFINISHED, Task.lease_expires_at > moment)
            workers = connection.execute(sa.select(Worker).where(Worker.id.in_(holders)))
            dead = [worker.id for worker in workers if presence.is_known_dead(worker)]
        if dead:
            with self._store.write(self._idle_seconds) as connection:
                connection.execute(_held_by(dead).values(lease_expires_at=moment))

    def hand_back(self, *, sign_off: bool = False) -> None:
        """Release whatever this worker holds, even a claim whose reply was lost."""
        self._claims = []
        if sign_off:
            presence.forget(self.worker_id)
        patience = SIGN_OFF_SECONDS if sign_off else math.inf
        with self._store.write(self._idle_seconds, patience=patience) as connection:
            connection.execute(_held_by([self.worker_id]).values(state="pending", **_NO_LEASE))
            if sign_off:
                connection.execute(self._own_row().values(stopped_at=now(connection), run_id=None))

    def _own_row(self) -> sa.Update:
        return sa.update(Worker).filter_by(id=self.worker_id)


def require_right_to_work(store: Store) -> None:
    """Have the database refuse a role that cannot claim tasks. Nothing is changed."""
    with store.write() as connection:
        connection.execute(sa.update(Task).where(sa.false()).values(strikes=0))


def _storable(text: str) -> str:
    return text.replace("\0", "").encode(errors="replace").decode()


def _claimable(connection: sa.Connection, moment: object = None) -> sa.ColumnElement[bool]:
    expired = Task.lease_expires_at <= (moment or now(connection))
    return (Task.state == "pending") | ((Task.state == "running") & expired)


def _fenced(claim: Claim) -> sa.Update:
    return sa.update(Task).filter_by(
        run_id=claim.run_id, wave=claim.wave, number=claim.number, lease_token=claim.token
    )


def _held_by(worker_ids: list[str]) -> sa.Update:
    return sa.update(Task).where(
        UNFINISHED, Task.state == "running", Task.worker_id.in_(worker_ids)
    )
