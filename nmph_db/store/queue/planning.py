"""Reads of a run's working state: what is left to do, and what its tasks have left behind."""

from typing import Any

import sqlalchemy as sa

from nmph_db import records
from nmph_db.config import Design
from nmph_db.store import models
from nmph_db.store.access.connection import Store
from nmph_db.store.queries import symbols
from nmph_db.store.queue.models import Task


def layer_scales(store: Store, run_id: int) -> list[records.LayerScale]:
    row = models.LayerScale
    query = sa.select(row.layer, row.mean, row.deviation).filter_by(run_id=run_id)
    with store.read() as connection:
        return list(map(records.LayerScale._make, connection.execute(query.order_by(row.layer))))


def supplied_pairs(store: Store, run_id: int) -> list[records.PairTokens]:
    row = models.SuppliedPair
    query = sa.select(row.pair_id, row.x_id, row.y_id).filter_by(run_id=run_id)
    with store.read() as connection:
        return list(map(records.PairTokens._make, connection.execute(query.order_by(row.pair_id))))


def pairs(store: Store, run_id: int, *, balanced: bool | None = None) -> list[records.PairTokens]:
    """Every pair, or only those that are, or are not, balanced."""
    row = models.Pair
    query = sa.select(row.pair_id, row.x_id, row.y_id).filter_by(run_id=run_id)
    if balanced is not None:
        query = query.where(row.source == "balanced" if balanced else row.source != "balanced")
    with store.read() as connection:
        return list(map(records.PairTokens._make, connection.execute(query.order_by(row.pair_id))))


def able_pairs(store: Store, run_id: int, design: Design) -> list[int]:
    with store.read() as connection:
        return sorted(connection.scalars(symbols.able_pairs(run_id, design)))


def head_scores(store: Store, run_id: int) -> list[records.HeadScore]:
    row = models.HeadScore
    query = sa.select(row.block, row.head, row.induction, row.previous_token, row.mean_output)
    query = query.filter_by(run_id=run_id).order_by(row.block, row.head)
    with store.read() as connection:
        return list(map(records.HeadScore._make, connection.execute(query)))


def lesioned_heads(store: Store, run_id: int) -> list[records.LesionedHead]:
    row = models.LesionedHead
    query = sa.select(row.condition, row.block, row.head, row.stands_for_block)
    with store.read() as connection:
        rows = connection.execute(query.filter_by(run_id=run_id).order_by(row.block, row.head))
        return list(map(records.LesionedHead._make, rows))


def supplied_rows(store: Store, run_id: int) -> list[records.SuppliedPair]:
    row = models.SuppliedPair
    query = sa.select(row.pair_id, row.x_id, row.y_id, row.extras).filter_by(run_id=run_id)
    with store.read() as connection:
        return list(
            map(records.SuppliedPair._make, connection.execute(query.order_by(row.pair_id)))
        )


def surveyed_cues(store: Store, run_id: int) -> set[int]:
    query = sa.select(models.SurveyPair.x_id).filter_by(run_id=run_id).distinct()
    with store.read() as connection:
        return set(connection.scalars(query))


def wave_results(store: Store, run_id: int, wave: int) -> list[Any]:
    """What the tasks of a finished wave left for the planner, in their order."""
    query = sa.select(Task.result).filter_by(run_id=run_id, wave=wave).order_by(Task.number)
    with store.read() as connection:
        return list(connection.scalars(query))


def stage_result(store: Store, run_id: int, stage: str) -> dict[str, Any]:
    """What a stage with a single task found; empty until it is done."""
    query = sa.select(Task.result).filter_by(run_id=run_id, stage=stage, state="done")
    with store.read() as connection:
        return connection.scalar(query) or {}
