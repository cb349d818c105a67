"""Read a run's questions, and check one against the run as it is stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from nmph_db.config import Question, ResolvedConfig
from nmph_db.config.grid import format_grid
from nmph_db.config.question_scope import check_question
from nmph_db.records import ModelInfo
from nmph_db.store import models
from nmph_db.store.models import ConfigRevision, Measure, Run
from nmph_db.store.queries import items
from nmph_db.store.queries.catalog import CURRENT_CONFIG

if TYPE_CHECKING:
    import pandas as pd

_FIRST_COLUMNS = ("name", "ask", "test", "declared", "asked_by", "asked_at")
_NOT_TEXT = {"asked_at": "datetime64[us, UTC]", "smallest": "float64"}


class StoredQuestion(NamedTuple):
    """`declared` is `before` or `after` the first trial of a condition that the question reads."""

    question: Question
    declared: str
    asked_by: str
    asked_at: datetime


def stored_questions(connection: sa.Connection, run_id: int) -> list[StoredQuestion]:
    """In the order asked."""
    table = models.Question
    query = sa.select(table).filter_by(run_id=run_id).order_by(table.asked_at, table.number)
    return [
        StoredQuestion(
            Question(name=row.name, **row.definition), row.declared, row.asked_by, row.asked_at
        )
        for row in connection.execute(query)
    ]


def as_frame(questions: Iterable[StoredQuestion]) -> pd.DataFrame:
    """`adjust`, `over`, `at`, `layer` and `repetitions` are text, as they would be typed."""
    import pandas as pd  # commands that only list or write runs start without it

    rows = [
        {
            **dict(question),
            "adjust": _adjustment(question),
            "over": ", ".join(question.over) or None,
            "at": " ".join(f"{k}={'|'.join(map(str, levels))}" for k, levels in question.at)
            or None,
            "layer": None if question.layer is None else str(question.layer),
            "repetitions": format_grid(question.repetitions or ()) or None,
            **{"declared": declared, "asked_by": asked_by, "asked_at": asked_at},
        }
        for question, declared, asked_by, asked_at in questions
    ]
    columns = list(dict.fromkeys([*_FIRST_COLUMNS, *Question.model_fields]))
    return pd.DataFrame(rows, columns=columns).astype(_NOT_TEXT)


def _adjustment(question: Question) -> str | None:
    """What a slope holds equal: the names of columns, with commas between."""
    return ", ".join(question.held_equal) or None


def current_config(connection: sa.Connection, run_id: int) -> ResolvedConfig:
    query = sa.select(ConfigRevision.config).join(Run, CURRENT_CONFIG).where(Run.id == run_id)
    return ResolvedConfig.create(**connection.scalars(query).one())


def stored_values(connection: sa.Connection, run_id: int) -> list[str]:
    """The names of the values that the run's first measured pair has."""
    first = sa.select(sa.func.min(Measure.pair_id)).filter_by(run_id=run_id)
    query = sa.select(Measure.measure).filter_by(run_id=run_id, pair_id=connection.scalar(first))
    return sorted(connection.scalars(query.filter_by(repetition=1).distinct()))


def checker(connection: sa.Connection, run_id: int) -> Callable[[Question], None]:
    """`check_question` for this run."""
    columns = [getattr(models.Model, field.name) for field in fields(ModelInfo)]
    query = sa.select(Run.origin, *columns).join(models.Model).where(Run.id == run_id)
    origin, *model = connection.execute(query).one()
    config = current_config(connection, run_id)
    return partial(
        check_question,
        config=config,
        room=items.room(connection, run_id, config),
        model=ModelInfo(*model),
        columns=origin.get("extra_columns", []),
        stored_values=stored_values(connection, run_id),
        extras=lambda: connection.scalars(
            sa.select(models.SuppliedPair.extras).filter_by(run_id=run_id)
        ),
    )
