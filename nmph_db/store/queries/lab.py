"""The lab as `nmph status` and the viewer show it: its runs, its workers, and what needs a hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from nmph_db.display import cause_of, command_line, counted
from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.models import Run
from nmph_db.store.queries import catalog
from nmph_db.store.queue import refusals
from nmph_db.store.queue.models import UNFINISHED, Task

# The parts of a URL's query that say who logs in.
_LOGIN_PARAMETERS = ("user", "passfile", "sslcert", "sslkey")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Advice:
    """Why some runs do not move, and the command that helps, if one does."""

    kind: Literal["failed", "refused", "no_worker", "not_taken"]
    runs: list[str]
    summary: str
    action: str = ""  # the words that lead to the remedy
    remedy: str | None = None
    cause: str | None = None
    traceback: str | None = None


@dataclass(frozen=True)
class CommandTarget:
    """The `--db` of a command that changes the store. It never holds a password."""

    db: str
    lacks_role: bool = False

    @classmethod
    def of(cls, store: Store) -> CommandTarget:
        """A role that can only read is left out, since the command would fail under it."""
        location = store.location
        if location.url is None:
            return cls(str(location))
        with store.read() as connection:
            if connection.scalar(sa.select(sa.func.has_table_privilege("tasks", "INSERT"))):
                return cls(str(location))
        url = location.url._replace(username=None).difference_update_query(_LOGIN_PARAMETERS)
        return cls(str(Location(url=url)), lacks_role=True)

    @property
    def remark(self) -> str:
        return (
            "These commands need a role that can write. They use $PGUSER, or else your login name."
            if self.lacks_role
            else ""
        )


@dataclass(frozen=True)
class Lab:
    """`runs` and `workers` are those of `db.status()`."""

    read_at: datetime
    runs: list[dict[str, Any]]
    workers: list[dict[str, Any]]
    advice: list[Advice]
    target: CommandTarget


def read_lab(store: Store) -> Lab:
    read_at, activity, target = datetime.now(UTC), catalog.activity(store), CommandTarget.of(store)
    statuses = {run["name"]: run["status"] for run in activity["runs"]}
    states = [worker["state"] for worker in activity["workers"]]
    advice = [
        *_about_failures(store, statuses, states, target.db),
        *_about_waiting(store, statuses, states, target.db),
    ]
    return Lab(read_at, activity["runs"], activity["workers"], advice, target)


def _about_failures(
    store: Store, statuses: dict[str, str], states: list[str], db: str
) -> Iterator[Advice]:
    query = (
        sa.select(Run.name, Task.stage, sa.func.coalesce(Task.error, ""))
        .join(Run, Run.id == Task.run_id)
        .where(UNFINISHED, Task.state == "failed")
        .order_by(Run.id, Task.wave, Task.number)
    )
    alike = defaultdict(list)
    with store.read() as connection:
        for run, stage, traceback in connection.execute(query):
            alike[run, stage, cause_of(traceback)].append(traceback)
    # Where workers run, the reader's own machine may be no place to compute.
    resume = ["nmph", "resume", *(["--queue"] if _any_alive(states) else []), "--"]
    for (run, stage, cause), tracebacks in alike.items():
        summary = f"{run}: {counted(len(tracebacks), f'{stage} task')} failed."
        action = "Once the cause is mended, try again:"
        remedy = None if statuses.get(run) == "cancelled" else command_line([*resume, run], db)
        yield Advice("failed", [run], summary, action, remedy, cause, tracebacks[0])


def _about_waiting(
    store: Store, statuses: dict[str, str], states: list[str], db: str
) -> Iterator[Advice]:
    """Nothing is said of a run that only waits its turn behind busy workers."""
    waiting = {run: None for run, status in statuses.items() if status in ("queued", "interrupted")}
    alike = defaultdict(list)
    with store.read() as connection:
        for refusal in refusals.standing(connection):
            if refusal.run in waiting:
                alike[refusal.run, refusal.cause].append(refusal)
    for (run, cause), same in alike.items():
        workers = sorted({f"{refusal.host} ({refusal.device})" for refusal in same})
        last = max(refusal.at for refusal in same)
        summary = f"{run}: {_named(workers)} could not take it, last at {last:%Y-%m-%d %H:%M} UTC."
        action = "Once that is mended, or on a machine where it does not apply:"
        remedy = command_line(["nmph", "resume", "--", run], db)
        yield Advice("refused", [run], summary, action, remedy, cause)
    refused = {run for run, _ in alike}
    if others := [run for run in waiting if run not in refused]:
        wait = f"{_named(others)} {'waits' if len(others) == 1 else 'wait'}"
        if not _any_alive(states):
            summary = f"{wait}, and no worker is running."
            remedy = command_line(["nmph", "worker"], db)
            yield Advice("no_worker", others, summary, "Start one:", remedy)
        elif "idle" in states:
            reasons = "It may be loading a model, or be kept to other work by --run or --model."
            yield Advice("not_taken", others, f"{wait}, though a worker is idle. {reasons}")


def _any_alive(states: list[str]) -> bool:
    return "working" in states or "idle" in states


def _named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
