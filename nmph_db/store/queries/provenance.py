"""Where and when a run's work was done."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from nmph_db.store.queue.models import WorkEntry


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
