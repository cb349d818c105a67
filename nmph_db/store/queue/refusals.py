"""What workers said about a run that they could not take, as when its model would not load.

It is kept as the `result` of a task that is next in line, until someone claims that task.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from nmph_db.store.access.connection import Store
from nmph_db.store.queue import presence
from nmph_db.store.queue.models import UNFINISHED, Task, Worker

RETRY_SECONDS = 600
# A worker that is killed can say nothing. So it says this first, and takes it back if it lives.
DIED_LOADING = "A worker died or fell silent while it loaded the model. It may have lacked memory."


class Refusal(NamedTuple):
    run_id: int
    worker: sa.Row[*tuple[Any, ...]]
    at: datetime
    cause: str


def updated(
    result: dict[str, Any] | None, worker: str, at: datetime, cause: str | None
) -> dict[str, Any] | None:
    """A task's `result`, with `cause` as the worker's last word, or with none of its words."""
    said = [each for each in (result or {}).get("refusals", []) if each["worker"] != worker]
    if cause is not None:
        said.append({"worker": worker, "at": at.isoformat(), "cause": cause})
    return {"refusals": said} if said else None


def standing(connection: sa.Connection) -> list[Refusal]:
    """Those of this store's workers, oldest first. A run's copy also holds its old store's."""
    query = sa.select(Task.run_id, Task.result).where(UNFINISHED, Task.result.is_not(None))
    tasks = connection.execute(query)
    said = [(task.run_id, each) for task in tasks for each in task.result.get("refusals", [])]
    speakers = sa.select(Worker).where(Worker.id.in_({each["worker"] for _, each in said}))
    workers = {worker.id: worker for worker in connection.execute(speakers)}
    active = {worker.id for worker in presence.active_workers(connection)}
    found = []
    for run_id, each in said:
        if worker := workers.get(each["worker"]):
            is_lost = worker.id not in active and worker.stopped_at is None
            if is_lost or each["cause"] != DIED_LOADING:
                at = datetime.fromisoformat(each["at"])
                found.append(Refusal(run_id, worker, at, each["cause"]))
    return sorted(found, key=lambda refusal: refusal.at)


def retry_now(store: Store, run_id: int) -> None:
    """Have workers try a run again, along with every other that waits for the same cause."""
    with store.write() as connection:
        refusals = standing(connection)
        causes = {each.cause for each in refusals if each.run_id == run_id}
        alike = Task.run_id.in_({each.run_id for each in refusals if each.cause in causes})
        refused = sa.update(Task).where(alike, UNFINISHED, Task.result.is_not(None))
        connection.execute(refused.values(result=None))
