"""Create, extend, annotate, cancel and delete runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np
import sqlalchemy as sa

from nmph_db.config import METRICS, STRATEGIES, Question, ResolvedConfig, RunConfig
from nmph_db.config.labels import check_label, check_note
from nmph_db.config.room import Room
from nmph_db.errors import InputError
from nmph_db.records import Ints, ModelInfo, Row, SuppliedPair
from nmph_db.store.access.connection import Store, current_user, now
from nmph_db.store.columns import table_of
from nmph_db.store.models import ConfigRevision, Note, Run, Tag, Vocabulary
from nmph_db.store.queue.models import UNFINISHED, WAVES_PER_REVISION, Task
from nmph_db.store.writing.inserts import insert_new, insert_numbered, insert_rows
from nmph_db.store.writing.ownership import refusal
from nmph_db.store.writing.questions import add_questions
from nmph_db.store.writing.results import write_records
from nmph_db.store.writing.shared_rows import ensure_conditions, ensure_model
from nmph_db.version import METHOD_VERSION


@dataclass(frozen=True)
class NewRun:
    """All that a run needs besides the model's weights."""

    name: str
    config: RunConfig
    model: ModelInfo
    token_texts: Mapping[int, str]
    eligible: Ints
    words: Ints
    supplied: Sequence[SuppliedPair] = ()
    origin: dict[str, Any] = field(default_factory=dict)
    symbols: Sequence[Row] = ()  # its items, and its designs' quoted words and columns
    room: Room | None = None  # how long its prompts are, for planning


def create_run(connection: sa.Connection, new: NewRun) -> int | None:
    """Insert a run with its first task. Returns its key, or None if the name is taken."""
    traits = {
        "search_traits": asdict(STRATEGIES[new.config.strategy].traits),
        "metric_traits": asdict(METRICS[new.config.metric].traits),
    }
    run_id = insert_numbered(
        connection,
        Run,
        uuid=str(uuid4()),
        name=check_label(new.name, "run name"),
        owner=current_user(connection),
        model_id=ensure_model(connection, new.model, new.token_texts),
        method_version=METHOD_VERSION,
        config_revision=0,
        origin=traits | new.origin,
        created_at=now(connection),
    )
    if run_id is None:
        return None
    vocabularies = [
        {"run_id": run_id, "name": name, "bitmap": np.packbits(np.bincount(ids) > 0).tobytes()}
        for name, ids in (("eligible", new.eligible), ("words", new.words))
    ]
    insert_rows(connection, table_of(Vocabulary), vocabularies)
    write_records(connection, run_id, [*new.supplied, *new.symbols])
    add_tags(connection, run_id, new.config.tags)
    _add_revision(connection, run_id, 0, new.config)
    return run_id


def extend_run(
    store: Store,
    run_id: int,
    revision: int,
    config: RunConfig,
    symbols: Sequence[Row] = (),
    questions: Sequence[Question] = (),
) -> None:
    """Append `config` as `revision`, which must be the next one.

    `questions` commit with it, so that no worker computes a new design before they are stored.
    """
    with store.write() as connection:
        _update_own(connection, run_id, "extend", cancelled_at=None)  # this also locks the run
        if connection.scalar(sa.select(Run.config_revision).filter_by(id=run_id)) != revision - 1:
            raise InputError("Someone else has just extended this run. Look at it and try again.")
        _update_own(connection, run_id, "extend", config_revision=revision)
        _add_revision(connection, run_id, revision, config)
        write_records(connection, run_id, symbols)
        add_questions(connection, run_id, questions)


def cancel_run(store: Store, run_id: int) -> None:
    """Stop a run's workers at their next commit. Its rows stay, and it can be resumed."""
    with store.write() as connection:
        lock_tasks(connection, run_id)
        _update_own(connection, run_id, "cancel", cancelled_at=now(connection))
        connection.execute(
            sa.update(Task)
            .filter_by(run_id=run_id, state="running")
            .values(state="pending", lease_token=None, lease_expires_at=None)
        )


def reopen_run(store: Store, run_id: int) -> None:
    """Undo a cancellation, and give failed work a new start."""
    with store.write() as connection:
        connection.execute(
            sa.update(Task)
            .filter_by(run_id=run_id, state="failed")
            .values(state="pending", strikes=0, error=None)
        )
        if connection.scalar(sa.select(Run.cancelled_at).filter_by(id=run_id)):
            _update_own(connection, run_id, "resume the cancelled run", cancelled_at=None)


def delete_run(connection: sa.Connection, run_id: int) -> None:
    lock_tasks(connection, run_id)
    if not connection.execute(sa.delete(Run).filter_by(id=run_id)).rowcount:
        raise refusal(connection, run_id, "delete")


def lock_tasks(connection: sa.Connection, run_id: int) -> None:
    """Wait for commits in flight. Workers lock a task before the run, and so must we."""
    unfinished = sa.select(Task.number).where(Task.run_id == run_id, UNFINISHED)
    lock = unfinished.add_columns(Task.wave).order_by(Task.wave, Task.number).with_for_update()
    locked = connection.execute(lock).all()
    # A commit that we waited for may have queued tasks that the first pass could not see.
    while (again := connection.execute(lock).all()) != locked:
        locked = again


def add_tags(connection: sa.Connection, run_id: int, tags: Iterable[str]) -> None:
    for tag in tags:
        connection.execute(
            insert_new(connection, Tag).values(run_id=run_id, tag=check_label(tag, "tag"))
        )


def remove_tags(connection: sa.Connection, run_id: int, tags: Iterable[str]) -> None:
    chosen = (Tag.run_id == run_id, Tag.tag.in_([check_label(tag, "tag") for tag in tags]))
    connection.execute(sa.delete(Tag).where(*chosen))
    if connection.scalar(sa.select(sa.exists().where(*chosen))):
        raise refusal(connection, run_id, "remove tags from")


def add_note(connection: sa.Connection, run_id: int, text: str) -> None:
    connection.execute(
        sa.insert(Note).values(
            run_id=run_id,
            uuid=uuid4().hex,
            author=current_user(connection),
            created_at=now(connection),
            text=check_note(text),
        )
    )


def _add_revision(connection: sa.Connection, run_id: int, revision: int, config: RunConfig) -> None:
    connection.execute(
        sa.insert(ConfigRevision).values(
            run_id=run_id,
            revision=revision,
            config=config.model_dump(mode="json", exclude={"tags"}),
            created_by=current_user(connection),
            created_at=now(connection),
        )
    )
    ensure_conditions(connection, ResolvedConfig.create(**dict(config)).conditions(None))
    wave = revision * WAVES_PER_REVISION
    connection.execute(
        sa.insert(Task).values(run_id=run_id, wave=wave, number=0, stage="plan", payload={}, size=1)
    )


def _update_own(connection: sa.Connection, run_id: int, action: str, **values: object) -> None:
    if not connection.execute(sa.update(Run).filter_by(id=run_id).values(**values)).rowcount:
        raise refusal(connection, run_id, action)
