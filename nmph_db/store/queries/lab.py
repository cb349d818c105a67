"""The lab as `nmph status` and the viewer show it: its runs, its workers, and what needs a hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from nmph_db.display import cause_of, command_line, counted
from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.queries import browsing, catalog
from nmph_db.store.queue import refusals

# The parts of a URL's query that say who logs in.
_LOGIN_PARAMETERS = ("user", "passfile", "sslcert", "sslkey")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Advice:
    """Why some runs do not move, and the command that helps, if one does.

    | kind | the runs | facts |
    |---|---|---|
    | `failed` | have tasks that failed | `stage tasks cause traceback` |
    | `refused` | wait, and workers could not take them | `cause workers at` |
    | `no_worker` | wait, and no worker is alive | |
    | `not_taken` | wait, though workers are idle | `workers` |
    """

    kind: str
    runs: list[str]
    facts: dict[str, Any]
    remedy: str | None = None

    @property
    def summary(self) -> str:
        runs, facts = _named(self.runs), self.facts
        wait = "waits" if len(self.runs) == 1 else "wait"
        match self.kind:
            case "failed":
                tasks = counted(facts["tasks"], f"{facts['stage']} task")
                return f"{runs}: {tasks} failed."
            case "refused":
                return (
                    f"{runs}: {_named(facts['workers'])} could not take it, last at "
                    f"{facts['at']:%Y-%m-%d %H:%M} UTC."
                )
            case "no_worker":
                return f"{runs} {wait}, and no worker is running."
        return (
            f"{runs} {wait}, though a worker is idle. It may be loading a model, or be kept to "
            "other work by --run or --model."
        )

    @property
    def action(self) -> str:
        """The words that lead to the remedy."""
        return {
            "failed": "Once the cause is mended, try again:",
            "refused": "Once that is mended, or on a machine where it does not apply:",
            "no_worker": "Start one:",
        }.get(self.kind, "")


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
    alike = defaultdict(list)
    for failure in browsing.all_failures(store):
        alike[failure.run, failure.stage, cause_of(failure.traceback)].append(failure)
    # Where workers run, the reader's own machine may be no place to compute.
    resume = ["nmph", "resume", *(["--queue"] if _any_alive(states) else []), "--"]
    for (run, stage, cause), failures in alike.items():
        facts = {"stage": stage, "tasks": sum(failure.tasks for failure in failures)}
        facts |= {"cause": cause, "traceback": failures[0].traceback}
        remedy = None if statuses.get(run) == "cancelled" else command_line([*resume, run], db)
        yield Advice("failed", [run], facts, remedy)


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
        facts = {"cause": cause, "workers": workers, "at": max(refusal.at for refusal in same)}
        yield Advice("refused", [run], facts, command_line(["nmph", "resume", "--", run], db))
    refused = {run for run, _ in alike}
    if others := [run for run in waiting if run not in refused]:
        if not _any_alive(states):
            yield Advice("no_worker", others, {}, command_line(["nmph", "worker"], db))
        elif "idle" in states:
            yield Advice("not_taken", others, {"workers": states.count("idle")})


def _any_alive(states: list[str]) -> bool:
    return "working" in states or "idle" in states


def _named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
