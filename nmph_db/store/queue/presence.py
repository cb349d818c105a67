"""Which workers are alive, by their heartbeats and, on this host, by their processes."""

from __future__ import annotations

import os
import socket
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from nmph_db import host
from nmph_db.store.access.connection import Store, now
from nmph_db.store.models import Run
from nmph_db.store.queue.models import Worker

SILENT_WORKERS_SHOWN_FOR = timedelta(hours=1)

# A worker can end without saying so, on a full disk, while its interpreter lives on.
_active_here: set[str] = set()


def register(store: Store, device: str, lease: timedelta, run_id: int | None = None) -> str:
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
                run_id=run_id,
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


def busy_run_ids(connection: sa.Connection) -> list[int]:
    """The run of each live worker that is on one."""
    workers = connection.execute(
        sa.select(Worker).where(
            Worker.stopped_at.is_(None),
            Worker.run_id.is_not(None),
            Worker.expires_at > now(connection),
        )
    )
    return [worker.run_id for worker in workers if not is_known_dead(worker)]


def live_workers(connection: sa.Connection) -> list[sa.Row[*tuple[Any, ...]]]:
    """Workers that may write again: on this host even silent ones, whose processes we can see."""
    heard = (Worker.expires_at > now(connection)) | (Worker.process_space == host.process_space())
    workers = connection.execute(sa.select(Worker).where(Worker.stopped_at.is_(None), heard))
    return [worker for worker in workers if not is_known_dead(worker)]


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
