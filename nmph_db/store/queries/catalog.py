"""Find and list runs. Nothing here imports pandas, so `nmph ls` starts quickly."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime, time
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from nmph_db.errors import InputError, RunNotFoundError, did_you_mean
from nmph_db.store.access.connection import Store
from nmph_db.store.models import ConfigRevision, Model, Pair, Run, Tag
from nmph_db.store.queries.option_filters import OptionFilter
from nmph_db.store.queue import presence
from nmph_db.store.queue.status import STATUSES, current_stage, status_column

SHOWN_OPTIONS = ("strategy", "layer", "metric", "per_group", "seed")
RUN_COLUMNS = (
    *("name", "model", "status", *SHOWN_OPTIONS, "tags", "owner", "created_at"),
    *("revision", "commit", "dtype"),
)
OVERVIEW_COLUMNS = ("name", "model", "status", "pairs", "strategy", "owner", "created", "tags")
CURRENT_CONFIG = (ConfigRevision.run_id == Run.id) & (
    ConfigRevision.revision == Run.config_revision
)

Texts = str | Iterable[str] | None
Dates = str | date | Iterable[str | date] | None


@dataclass(frozen=True)
class RunFilter:
    """Conditions on runs. Several values mean any of them, except that every tag must be there."""

    model: Texts = None
    tag: Texts = None
    owner: Texts = None
    status: Texts = None
    since: Dates = None
    until: Dates = None
    options: Mapping[str, object] = field(default_factory=dict)


def run_names(store: Store) -> list[str]:
    with store.read() as connection:
        return list(connection.scalars(sa.select(Run.name).order_by(Run.id)))


def run_id_of(store: Store, name: str) -> int | None:
    if not isinstance(name, str) or "\0" in name or name != name.encode(errors="ignore").decode():
        return None
    with store.read() as connection:
        return connection.scalar(sa.select(Run.id).filter_by(name=name))


def find_run(store: Store, name: str) -> int:
    run_id = run_id_of(store, name)
    if run_id is None:
        hint = did_you_mean(str(name), run_names(store)) or " `nmph ls` lists its runs."
        raise RunNotFoundError(f"There is no run named {name!r} in {store.location}.{hint}")
    return run_id


def model_matches(names: Iterable[str]) -> sa.ColumnElement[bool]:
    """A model's full name, or its last part, without regard to case."""
    return sa.or_(
        sa.false(),
        *(
            (sa.func.lower(Model.name) == sa.func.lower(name))
            | Model.name.iendswith(f"/{name}", autoescape=True)
            for name in names
        ),
    )


def has_model(store: Store, name: str) -> bool:
    with store.read() as connection:
        return bool(connection.scalar(sa.select(sa.exists().where(model_matches([name])))))


def in_scope(scope: presence.Scope) -> Iterator[sa.ColumnElement[bool]]:
    """The conditions on a `Run` that a worker takes."""
    if scope.run_id is not None:
        yield Run.id == scope.run_id
    if scope.run_names:
        yield Run.name.in_(scope.run_names)
    if scope.model_names:
        yield Run.model_id.in_(sa.select(Model.id).where(model_matches(scope.model_names)))


def list_runs(store: Store, where: RunFilter) -> list[tuple[Any, ...]]:
    """The chosen runs, oldest first, under `RUN_COLUMNS`. No result row is read."""
    options = dict(where.options)
    commit: Any = options.pop("commit", None)
    commits = ("",) if commit is None else tuple(texts(commit))
    filters = [OptionFilter(name, value) for name, value in options.items()]
    with store.read() as connection:
        status = status_column(connection)
        chosen = sa.select(Run.id).join(Model).join(ConfigRevision, CURRENT_CONFIG)
        chosen = chosen.where(*_conditions(where, status))
        tags: dict[int, tuple[str, ...]] = defaultdict(tuple)
        for run_id, tag in sorted(connection.execute(chosen.add_columns(Tag.tag).join(Tag))):
            tags[run_id] += (tag,)
        query = chosen.add_columns(
            *(Run.name, Run.owner, Run.created_at, status.label("status")),
            *(Model.name.label("model"), Model.commit_hash, Model.layers),
            sa.cast(ConfigRevision.config, sa.Text).label("config"),  # pydantic parses it faster
        )
        runs = connection.execute(query.order_by(Run.id)).all()
    listed = []
    for run in runs:
        config = from_json(run.config)
        has_options = all(each.matches(config, run.layers) for each in filters)
        if has_options and run.commit_hash.startswith(commits):
            listed.append(_listed(run, config, tags[run.id]))
    return listed


def _listed(run: Any, config: dict[str, Any], tags: tuple[str, ...]) -> tuple[Any, ...]:
    shown = dict(config)
    if config["pairs"]:
        shown["strategy"] = "supplied"
    elif config.get("participants"):
        shown["strategy"] = "drawn"
    return (
        *(run.name, run.model, run.status, *(shown[option] for option in SHOWN_OPTIONS)),
        *(tags, run.owner, run.created_at, config["revision"], run.commit_hash, config["dtype"]),
    )


def described(store: Store, listed: Iterable[tuple[Any, ...]]) -> list[dict[str, Any]]:
    """Rows of `list_runs` by column name, each with its number of pairs."""
    runs = [dict(zip(RUN_COLUMNS, row, strict=True)) for row in listed]
    pairs = sa.select(sa.func.count()).where(Pair.run_id == Run.id).scalar_subquery()
    query = sa.select(Run.name, pairs).where(Run.name.in_([run["name"] for run in runs]))
    with store.read() as connection:
        counts = {row[0]: row[1] for row in connection.execute(query)}
    return [run | {"pairs": counts.get(run["name"], 0)} for run in runs]


def overview(runs: Iterable[Mapping[str, Any]]) -> list[list[str]]:
    """Runs that are `described` as text, under `OVERVIEW_COLUMNS`."""
    return [
        [
            *(str(run[column]) for column in OVERVIEW_COLUMNS[:-2]),
            f"{run['created_at']:%Y-%m-%d %H:%M}Z",
            ",".join(run["tags"]),
        ]
        for run in runs
    ]


def activity(store: Store) -> dict[str, list[dict[str, Any]]]:
    """Each run's stage and progress, and each worker's last heartbeat."""
    with store.read() as connection:
        busy = Counter(presence.busy_run_ids(connection))
        runs = []
        listing = sa.select(Run.id, Run.name, Run.owner, status_column(connection))
        for run_id, name, owner, status in connection.execute(listing.order_by(Run.id)).all():
            progress = dict.fromkeys(("stage", "done", "total", "eta_seconds"))
            if status != "complete" and (stage := current_stage(connection, run_id, busy[run_id])):
                progress = asdict(stage)
            runs.append(
                {"name": name, "owner": owner, "status": status, **progress}
                | {"workers": busy[run_id]}
            )
        return {"runs": runs, "workers": presence.list_workers(connection)}


def _conditions(where: RunFilter, status: sa.ColumnElement[str]) -> list[sa.ColumnElement[bool]]:
    conditions = []
    if where.model is not None:
        conditions.append(model_matches(texts(where.model)))
    if where.owner is not None:
        conditions.append(Run.owner.in_(texts(where.owner)))
    if where.status is not None:
        wanted = texts(where.status)
        if unknown := set(wanted) - set(STATUSES):
            raise InputError(f"Unknown status {unknown.pop()!r}: use {', '.join(STATUSES)}.")
        conditions.append(status.in_(wanted))
    for tag in filter(None, texts(() if where.tag is None else where.tag)):
        conditions.append(Run.id.in_(sa.select(Tag.run_id).filter_by(tag=tag)))
    if where.since is not None:
        after = (Run.created_at >= _moment(day, time.min) for day in _dates(where.since))
        conditions.append(sa.or_(sa.false(), *after))
    if where.until is not None:
        before = (Run.created_at <= _moment(day, time.max) for day in _dates(where.until))
        conditions.append(sa.or_(sa.false(), *before))
    return conditions


def _dates(value: str | date | Iterable[str | date]) -> list[str | date]:
    return [value] if isinstance(value, str | date) else list(value)


def texts(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _moment(value: str | date, time_of_day: time) -> datetime:
    """A time in UTC unless it names a zone. A bare date counts as its whole day."""
    if isinstance(value, str):
        try:
            value = (date if len(value) <= len("2026-01-31") else datetime).fromisoformat(value)
        except ValueError:
            raise InputError(f"{value!r} is not a date such as 2026-01-31.") from None
    moment = value if isinstance(value, datetime) else datetime.combine(value, time_of_day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
