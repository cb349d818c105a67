"""Copy a run between stores: one snapshot in, one transaction out."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import fields
from typing import Any
from uuid import UUID, uuid5

import sqlalchemy as sa

from nmph_db.config.labels import check_label
from nmph_db.errors import InputError, RunNotFoundError
from nmph_db.records import ModelInfo
from nmph_db.store.access.connection import Store, current_user
from nmph_db.store.access.engines import to_json
from nmph_db.store.columns import Base, table_of
from nmph_db.store.models import Condition, ConfigRevision, Model, Note, Question, Run, Tag, Token
from nmph_db.store.queries.questions import (
    StoredQuestion,
    checker,
    current_config,
    stored_questions,
)
from nmph_db.store.queue.models import Task, WorkEntry, Worker
from nmph_db.store.writing import runs
from nmph_db.store.writing.inserts import insert_columns, insert_new, insert_numbered
from nmph_db.store.writing.questions import insert_questions
from nmph_db.store.writing.shared_rows import ensure_conditions, ensure_model

logger = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 50_000
_ANNOTATIONS = (Tag, Note)
_WAYS_OUT = "Overwrite it with --replace, or copy under a new --name."


def copy_run(
    source: Store, run_id: int, target: Store, name: str | None = None, replace: bool = False
) -> str:
    """Returns `copied`, `updated`, `replaced` or `unchanged`."""
    # With SQLite's rollback journal, a second connection that reads would block our own write.
    is_one_file = source.is_sqlite and source.location == target.location
    with (
        target.write() as writing,
        nullcontext(writing) if is_one_file else source.read() as reading,
    ):
        run = reading.execute(sa.select(Run).filter_by(id=run_id)).first()
        if run is None:
            raise RunNotFoundError("The run has been deleted.")
        name = run.name if name is None else check_label(name, "run name")
        # A renamed copy is another run, but always the same one, so that repeating changes nothing.
        uuid = run.uuid if name == run.name else str(uuid5(UUID(run.uuid), name))
        there = writing.execute(sa.select(Run).filter_by(name=name)).first()
        outcome, owner = "copied", current_user(writing)
        annotations = _annotations(reading, run_id)
        questions = stored_questions(reading, run_id)
        renumbered = _renumbered_conditions(reading, run_id, writing)
        if there is not None:
            runs.lock_tasks(writing, there.id)
            # So that no question is added between reading the run's questions and deleting it.
            writing.execute(sa.select(Run.id).filter_by(id=there.id).with_for_update())
            outcome = "replaced"
            if there.uuid == uuid:
                ours, theirs = _history(reading, run_id), _history(writing, there.id)
                annotations += _annotations(writing, there.id)
                owner = there.owner
                kept, new, clashing = _merged(questions, stored_questions(writing, there.id))
                if clashing and not replace:
                    raise InputError(
                        f"{name!r} in {target.location} has another question named "
                        f"{clashing[0]!r}. {_WAYS_OUT}"
                    )
                is_itself = source.location == target.location and there.id == run_id
                if is_itself or (ours <= theirs and not replace):
                    _annotate(writing, there.id, annotations)
                    insert_questions(writing, there.id, new)
                    return "updated" if new else "unchanged"
                questions = kept + new
                outcome = "updated" if theirs < ours and not clashing else "replaced"
            if outcome == "replaced" and not replace:
                cause = "has diverged from this one" if there.uuid == uuid else "is another run"
                raise InputError(f"{name!r} in {target.location} {cause}. {_WAYS_OUT}")
            runs.delete_run(writing, there.id)
        model_id = _copy_model(reading, run.model_id, writing)
        header = run._asdict() | {"uuid": uuid, "name": name, "owner": owner, "model_id": model_id}
        del header["id"]
        new_id = insert_numbered(writing, Run, **header)
        if new_id is None:
            raise InputError(f"{name!r} has just appeared in {target.location}. Try again.")
        for table in _run_tables():
            _copy_rows(reading, run_id, writing, new_id, renumbered, table)
        writing.execute(
            sa.update(Task)
            .filter_by(run_id=new_id, state="running")
            .values(state="pending", lease_token=None, lease_expires_at=None)
        )
        _annotate(writing, new_id, annotations)
        if outcome == "replaced":
            questions = _still_answerable(writing, new_id, questions)
        insert_questions(writing, new_id, questions)
    target.settle()
    return outcome


def _merged(
    ours: list[StoredQuestion], theirs: list[StoredQuestion]
) -> tuple[list[StoredQuestion], list[StoredQuestion], list[str]]:
    """The target's questions to keep, ours to add, and the names whose meanings differ."""
    meant = {each.question.name: each.question for each in ours}
    kept = [t for t in theirs if meant.get(t.question.name, t.question) == t.question]
    known = {each.question.name for each in kept}
    new = [each for each in ours if each.question.name not in known]
    return kept, new, [each.question.name for each in theirs if each not in kept]


def _still_answerable(
    connection: sa.Connection, run_id: int, questions: list[StoredQuestion]
) -> list[StoredQuestion]:
    """A replaced run may have had designs that its replacement lacks."""
    check, answerable = checker(connection, run_id), []
    for each in questions:
        try:
            check(each.question)
            answerable.append(each)
        except InputError as error:
            logger.warning("A question is removed with the run that is replaced. %s", error)
    return answerable


def _run_tables() -> list[sa.Table]:
    """The tables that hold a run's work and results, parents first."""
    others = [table_of(model) for model in (Worker, Question, *_ANNOTATIONS)]
    return [t for t in Base.metadata.sorted_tables if "run_id" in t.c and t not in others]


def _renumbered_conditions(
    reading: sa.Connection, run_id: int, writing: sa.Connection
) -> dict[int, int]:
    """The ids of the run's conditions that the target knows under other ids."""
    names = current_config(reading, run_id).conditions(None)
    here = {row.name: row.id for row in reading.execute(sa.select(Condition))}
    there = ensure_conditions(writing, names)
    return {here[name]: there[name] for name in names if here[name] != there[name]}


def _history(connection: sa.Connection, run_id: int) -> set[object]:
    """Every commit and config revision. One side is ahead if it has all of the other's."""
    commits = connection.scalars(sa.select(WorkEntry.uuid).filter_by(run_id=run_id)).all()
    revisions = connection.execute(sa.select(ConfigRevision).filter_by(run_id=run_id))
    return {*commits, *((row.revision, to_json(row.config)) for row in revisions)}


def _copy_rows(
    reading: sa.Connection,
    run_id: int,
    writing: sa.Connection,
    new_id: int,
    renumbered: Mapping[int, int],
    table: sa.Table,
) -> None:
    columns: dict[str, Any] = {c.name: c for c in table.c if c.name != "run_id"}
    if renumbered and "condition_id" in columns:
        own = table.c.condition_id
        columns["condition_id"] = sa.case(renumbered, value=own, else_=own)
    query = sa.select(*columns.values()).where(table.c.run_id == run_id)
    query = query.order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_A_TIME)
    with reading.execute(query) as result:
        for rows in result.partitions():
            values = dict(zip(columns, zip(*rows, strict=True), strict=True))
            insert_columns(writing, table, {"run_id": new_id}, values)


def _copy_model(reading: sa.Connection, model_id: int, writing: sa.Connection) -> int:
    row = reading.execute(sa.select(Model).filter_by(id=model_id)).one()
    info = ModelInfo(**{field.name: getattr(row, field.name) for field in fields(ModelInfo)})
    tokens = reading.execute(sa.select(Token.token_id, Token.text).filter_by(model_id=model_id))
    return ensure_model(writing, info, {token.token_id: token.text for token in tokens})


def _annotations(connection: sa.Connection, run_id: int) -> list[tuple[type[Base], dict[str, Any]]]:
    return [
        (model, row._asdict())
        for model in _ANNOTATIONS
        for row in connection.execute(sa.select(model).filter_by(run_id=run_id))
    ]


def _annotate(
    connection: sa.Connection, run_id: int, annotations: list[tuple[type[Base], dict[str, Any]]]
) -> None:
    for model, values in annotations:
        connection.execute(insert_new(connection, model).values(values | {"run_id": run_id}))
