"""Which workers are alive, by their heartbeats and, on this host, by their processes."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sa

from nmph_db import host
from nmph_db.store.access.connection import Store, now
from nmph_db.store.models import Run
from nmph_db.store.queue.models import Worker

SILENT_WORKERS_SHOWN_FOR = timedelta(hours=1)

# A worker can end without saying so, on a full disk, while its interpreter lives on.
_active_here: set[str] = set()


class Scope(NamedTuple):
    """The runs that a worker is kept to. A part that is empty allows any."""

    run_id: int | None = None
    run_names: Sequence[str] = ()
    model_names: Sequence[str] = ()


ANY_RUN = Scope()


def register(store: Store, device: str, lease: timedelta, scope: Scope) -> str:
    """Announce this process as a worker, and return its id."""
    worker_id = uuid4().hex
    _active_here.add(worker_id)
    with store.write() as connection:
        moment = now(connection)
        connection.execute(
            sa.insert(Worker).values(
                id=worker_id,
                user_name=host.user_name(),
                host=socket.gethostname(),
                device=device,
                process_space=host.process_space(),
                pid=os.getpid(),
                process_start=host.process_start(os.getpid()),
                run_id=scope.run_id,
                scope=scope._asdict(),
                heartbeat_at=moment,
                expires_at=moment + lease,
            )
        )
    return worker_id


def forget(worker_id: str) -> None:
    _active_here.discard(worker_id)


def is_known_dead(worker: sa.Row[*tuple[Any, ...]]) -> bool:
    """Whether a worker has surely ended. One on another host has only if it said so."""
    if worker.stopped_at is not None:
        return True
    if worker.process_space != host.process_space():
        return False
    if worker.pid == os.getpid():
        return worker.id not in _active_here
    return host.process_has_ended(worker.pid, worker.process_start)


def active_workers(connection: sa.Connection) -> list[sa.Row[*tuple[Any, ...]]]:
    """Those that are neither silent nor known to be dead."""
    heard = Worker.stopped_at.is_(None) & (Worker.expires_at > now(connection))
    workers = connection.execute(sa.select(Worker).where(heard))
    return [worker for worker in workers if not is_known_dead(worker)]


def busy_run_ids(connection: sa.Connection) -> list[int]:
    """The run of each active worker that is on one."""
    return [worker.run_id for worker in active_workers(connection) if worker.run_id is not None]


def live_workers(connection: sa.Connection) -> list[sa.Row[*tuple[Any, ...]]]:
    """Workers that may write again: on this host even silent ones, whose processes we can see."""
    heard = (Worker.expires_at > now(connection)) | (Worker.process_space == host.process_space())
    # Whichever columns the table has, since an upgrade asks this of an older format.
    query = sa.select(sa.text("*")).select_from(Worker).where(Worker.stopped_at.is_(None), heard)
    return [worker for worker in connection.execute(query) if not is_known_dead(worker)]


def list_workers(connection: sa.Connection) -> list[dict[str, Any]]:
    """Workers that have not signed off and were heard from lately."""
    moment = now(connection)
    workers = connection.execute(
        sa.select(Worker, Run.name)
        .outerjoin(Run, Run.id == Worker.run_id)
        .where(Worker.stopped_at.is_(None), Worker.expires_at > moment - SILENT_WORKERS_SHOWN_FOR)
        .order_by(Worker.host, Worker.pid)
    )

    return [
        {
            "host": worker.host,
            "pid": worker.pid,
            "user": worker.user_name,
            "device": worker.device,
            "run": worker.name,
            "state": _state_of(worker, moment),
            "last_heartbeat": worker.heartbeat_at,
            "seconds_since_heartbeat": max(0.0, (moment - worker.heartbeat_at).total_seconds()),
        }
        for worker in workers
    ]


def _state_of(worker: sa.Row[*tuple[Any, ...]], moment: datetime) -> str:
    if is_known_dead(worker):
        return "dead"
    if worker.expires_at < moment:
        return "silent"
    return "working" if worker.name else "idle"
