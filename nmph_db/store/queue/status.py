"""A run's status, progress and past work, derived from its tasks and the live workers."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from nmph_db.store.models import Run
from nmph_db.store.queue.models import UNFINISHED, WAVES_PER_REVISION, Task, WorkEntry
from nmph_db.store.queue.presence import busy_run_ids

STATUSES = ("queued", "running", "interrupted", "complete", "failed", "cancelled")


@dataclass(frozen=True)
class StageProgress:
    """Units are pairs, but cues in the survey. `eta_seconds` is for this stage alone."""

    stage: str
    done: int
    total: int
    eta_seconds: float | None


def status_column(connection: sa.Connection) -> sa.ColumnElement[str]:
    """The status of each selected `Run`."""
    open_tasks = sa.select(Task.wave).where(Task.run_id == Run.id, UNFINISHED)
    untouched = (Task.wave % WAVES_PER_REVISION == 0) & Task.worker_id.is_(None)
    return sa.case(
        (~open_tasks.exists(), "complete"),
        (Run.cancelled_at.is_not(None), "cancelled"),
        (Run.id.in_(busy_run_ids(connection)), "running"),
        (open_tasks.where(Task.state == "failed").exists(), "failed"),
        (open_tasks.where(~untouched).exists(), "interrupted"),
        else_="queued",
    )


def current_stage(connection: sa.Connection, run_id: int, workers: int) -> StageProgress | None:
    """The first unfinished stage, with the time that `workers` would need at its pace so far."""
    first = connection.execute(
        sa.select(Task.stage, Task.wave)
        .where(Task.run_id == run_id, UNFINISHED)
        .order_by(Task.wave, Task.number)
        .limit(1)
    ).first()
    if first is None:
        return None
    if first.stage == "plan":
        return StageProgress("plan", 0, 1, None)
    revision_start = first.wave - first.wave % WAVES_PER_REVISION
    total, done, seconds, open_tasks = connection.execute(
        sa.select(
            sa.func.sum(Task.size),
            sa.func.sum(Task.progress),
            sa.func.sum(Task.seconds),
            sa.func.count().filter(UNFINISHED),
        ).where(
            Task.run_id == run_id,
            Task.stage == first.stage,
            Task.wave.between(revision_start, first.wave),
        )
    ).one()
    sharing = min(workers, open_tasks)
    eta = seconds / done * (total - done) / sharing if done and sharing else None
    return StageProgress(first.stage, done, total, eta)


def failures(connection: sa.Connection, run_id: int) -> list[tuple[str, str]]:
    """The stage and traceback of each failed task."""
    rows = connection.execute(
        sa.select(Task.stage, Task.error)
        .where(Task.run_id == run_id, UNFINISHED, Task.state == "failed")
        .order_by(Task.wave, Task.number)
    )
    return [(stage, error or "") for stage, error in rows]


def work_summary(connection: sa.Connection, run_id: int) -> list[dict[str, Any]]:
    """One entry for each stage, user, host, device and set of library versions."""
    summary: dict[object, dict[str, Any]] = {}
    entries = sa.select(WorkEntry).filter_by(run_id=run_id).where(WorkEntry.stage != "plan")
    for row in connection.execute(entries.order_by(WorkEntry.committed_at)):
        where = {"stage": row.stage, "user": row.user_name, "host": row.host, "device": row.device}
        started_at = row.committed_at - timedelta(seconds=row.seconds)
        entry = summary.setdefault(
            (*where.values(), *row.versions.items()),
            {**where, "versions": row.versions, "started_at": started_at, "seconds": 0.0},
        )
        entry["finished_at"] = row.committed_at
        entry["seconds"] += row.seconds
    return list(summary.values())
