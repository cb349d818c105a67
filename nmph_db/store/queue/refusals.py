"""What workers said about a run that they could not take, as when its model would not load.

It is kept as the `result` of the task that is next in line, until someone claims that task.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from nmph_db.store.models import Run
from nmph_db.store.queue.models import UNFINISHED, Task, Worker

MOST_KEPT = 20


class Refusal(NamedTuple):
    run: str
    host: str
    device: str
    at: datetime
    cause: str


def added(result: dict[str, Any] | None, worker: str, at: datetime, cause: str) -> dict[str, Any]:
    """A task's `result`, with this as the worker's last word."""
    others = [each for each in (result or {}).get("refusals", []) if each["worker"] != worker]
    own = {"worker": worker, "at": at.isoformat(), "cause": cause}
    return {"refusals": [*others, own][-MOST_KEPT:]}


def standing(connection: sa.Connection) -> list[Refusal]:
    """Those made by this store's workers. A run's copy also holds those of its old store."""
    tasks = connection.execute(
        sa.select(Run.name, Task.result)
        .join(Run, Run.id == Task.run_id)
        .where(UNFINISHED, Task.result.is_not(None))
        .order_by(Run.id)
    )
    said = [(run, each) for run, result in tasks for each in (result or {}).get("refusals", [])]
    speakers = sa.select(Worker.id, Worker.host, Worker.device)
    speakers = speakers.where(Worker.id.in_({each["worker"] for _, each in said}))
    places = {worker: (host, device) for worker, host, device in connection.execute(speakers)}
    return [
        Refusal(run, *places[each["worker"]], datetime.fromisoformat(each["at"]), each["cause"])
        for run, each in said
        if each["worker"] in places
    ]
