"""Store questions, each with whether it came before the trials that answer it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from nmph_db.config import Question
from nmph_db.config.question_scope import conditions_read
from nmph_db.errors import InputError
from nmph_db.store import models
from nmph_db.store.access.connection import current_user, now
from nmph_db.store.models import Condition, Probe, Run, Trial
from nmph_db.store.queries.questions import (
    StoredQuestion,
    checker,
    current_config,
    stored_questions,
)
from nmph_db.store.writing.ownership import refusal


def add_questions(connection: sa.Connection, run_id: int, asked: Sequence[Question]) -> None:
    """Store those that the run lacks."""
    if not asked or not unasked(asked, stored_questions(connection, run_id)):
        return
    _lock_run(connection, run_id)
    new = unasked(asked, stored_questions(connection, run_id))  # others may have asked meanwhile
    check = checker(connection, run_id)
    config = current_config(connection, run_id)
    asker, moment, rows = current_user(connection), now(connection), []
    for question in new:
        check(question)
        seen = _has_results(connection, run_id, conditions_read(question, config))
        declared = "after" if seen or question.declared else "before"
        rows.append(StoredQuestion(question, declared, asker, moment))
    insert_questions(connection, run_id, rows)


def unasked(asked: Iterable[Question], stored: Iterable[StoredQuestion]) -> list[Question]:
    """Those that are not stored. One that would change a stored question is refused."""
    known, new = {each.question.name: each.question for each in stored}, []
    for question in asked:
        if (earlier := known.get(question.name)) is None:
            new.append(question)
        elif earlier.model_dump() != question.model_dump():
            lines = [
                f"\n  {key}: stored {value!r}, asked {getattr(question, key)!r}"
                for key, value in earlier.model_dump().items()
                if value != getattr(question, key)
            ]
            raise InputError(
                f"The run has another question named {question.name!r}:{''.join(lines)}\n"
                "A question is never edited. Ask the new one under another name."
            )
    return new


def insert_questions(
    connection: sa.Connection, run_id: int, rows: Sequence[StoredQuestion]
) -> None:
    """Add them as they are, after the run's others."""
    if not rows:
        return
    _lock_run(connection, run_id)
    count = sa.select(sa.func.count()).where(models.Question.run_id == run_id)
    for number, row in enumerate(rows, connection.scalars(count).one()):
        connection.execute(
            sa.insert(models.Question).values(
                run_id=run_id,
                name=row.question.name,
                number=number,
                definition=row.question.model_dump(mode="json", exclude={"name"}),
                declared=row.declared,
                asked_by=row.asked_by,
                asked_at=row.asked_at,
            )
        )


def _lock_run(connection: sa.Connection, run_id: int) -> None:
    """Every commit of a worker refers to the run's row, so it ends before this, or after we do."""
    if connection.scalar(sa.select(Run.id).filter_by(id=run_id).with_for_update()) is None:
        raise refusal(connection, run_id, "add a question to")


def _has_results(connection: sa.Connection, run_id: int, conditions: Iterable[str]) -> bool:
    ids = sa.select(Condition.id).where(Condition.name.in_(conditions))
    found = [
        sa.exists().where(table.run_id == run_id, table.condition_id.in_(ids))
        for table in (Trial, Probe)
    ]
    return any(connection.execute(sa.select(*found)).one())
