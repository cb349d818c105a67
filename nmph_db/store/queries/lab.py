"""The lab as `nmph status` and the viewer show it: its runs, its workers, and what needs a hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import sqlalchemy as sa

from nmph_db.display import cause_of, command_line, counted
from nmph_db.errors import resuming_can_help
from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.models import Run
from nmph_db.store.queries import catalog
from nmph_db.store.queue import presence, refusals
from nmph_db.store.queue.models import UNFINISHED, Task
from nmph_db.store.queue.status import status_column

# The parts of a URL's query that say who logs in.
_LOGIN_PARAMETERS = ("user", "passfile", "sslcert", "sslkey")
_MOST_NAMED = 5
_GIVE_UP = "Trying again cannot help. To set a run aside:"


@dataclass(frozen=True)
class Advice:
    """Why some runs do not move, and the command that helps."""

    kind: Literal["failed", "refused", "no_worker"]
    runs: list[str]
    summary: str
    action: str  # the words that lead to the remedy
    remedy: str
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
    with store.read() as connection:
        takers = _takers(connection)
        advice = list(_about_failures(connection, takers, target.db))
        advice += _about_waiting(connection, takers, target.db)
    return Lab(read_at, activity["runs"], activity["workers"], advice, target)


def _takers(connection: sa.Connection) -> dict[str, set[str]]:
    """For each unfinished run's name, the ids of the active workers that would take it."""
    unfinished = sa.select(Run.name).where(sa.exists().where(Task.run_id == Run.id, UNFINISHED))
    takers = defaultdict(set)
    for worker in presence.active_workers(connection):
        scope = presence.Scope(**worker.scope or {})
        for name in connection.scalars(unfinished.where(*catalog.in_scope(scope))):
            takers[name].add(worker.id)
    return takers


def _about_failures(
    connection: sa.Connection, takers: dict[str, set[str]], db: str
) -> Iterator[Advice]:
    query = (
        sa.select(Run.name, Task.stage, sa.func.coalesce(Task.error, ""))
        .join(Run, Run.id == Task.run_id)
        .where(UNFINISHED, Task.state == "failed", Run.cancelled_at.is_(None))
        .order_by(Run.id, Task.wave, Task.number)
    )
    alike = defaultdict(list)
    for run, stage, traceback in connection.execute(query):
        alike[run, stage, cause_of(traceback)].append(traceback)
    for (run, stage, cause), tracebacks in alike.items():
        summary = f"{run}: {counted(len(tracebacks), f'{stage} task')} failed."
        action, words = "Once the cause is mended, try again:", ["resume"]
        if not resuming_can_help(cause):
            action, words = _GIVE_UP, ["cancel"]
        elif takers[run]:  # the reader's own machine may be no place to compute
            words.append("--queue")
        remedy = command_line(["nmph", *words, "--", run], db)
        yield Advice("failed", [run], summary, action, remedy, cause, tracebacks[0])


def _about_waiting(
    connection: sa.Connection, takers: dict[str, set[str]], db: str
) -> Iterator[Advice]:
    """Nothing is said of a run that only waits its turn behind busy workers."""
    waits = status_column(connection).in_(["queued", "interrupted"])
    runs = connection.execute(sa.select(Run.id, Run.name).where(waits).order_by(Run.id)).all()
    waiting = {run.id: run.name for run in runs}
    said = [refusal for refusal in refusals.standing(connection) if refusal.run_id in waiting]
    for cause in dict.fromkeys(refusal.cause for refusal in said):
        same = [refusal for refusal in said if refusal.cause == cause]
        names = [waiting[run_id] for run_id in sorted({refusal.run_id for refusal in same})]
        places = sorted({f"{each.worker.host} ({each.worker.device})" for each in same})
        summary = (
            f"{_named(names)}: {_named(places)} could not begin, last at {_time(same[-1].at)}."
        )
        action, words = "Once that is mended, or on another machine, start a worker:", ["worker"]
        if not resuming_can_help(cause):
            action, words = _GIVE_UP, ["cancel", "--", names[0]]
        elif workers := {worker for name in names for worker in takers[name]}:
            when = "after other runs"
            if pausing := [each for each in same if each.worker.id in workers]:
                when = f"from {_time(pausing[0].at + timedelta(seconds=refusals.RETRY_SECONDS))}"
            action = f"Workers try again {when}. To have them try as soon as they are free:"
            words = ["resume", "--queue", "--", names[0]]
        yield Advice("refused", names, summary, action, command_line(["nmph", *words], db), cause)
    refused = {refusal.run_id for refusal in said}
    if left := [run.name for run in runs if run.id not in refused and not takers[run.name]]:
        summary = f"No running worker takes {_named(left)}."
        yield Advice("no_worker", left, summary, "Start one:", command_line(["nmph", "worker"], db))


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
