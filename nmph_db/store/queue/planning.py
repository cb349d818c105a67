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
    return _read(store, run_id, records.LayerScale, models.LayerScale, ["layer"])


def supplied_pairs(store: Store, run_id: int) -> list[records.PairTokens]:
    return _read(store, run_id, records.PairTokens, models.SuppliedPair, ["pair_id"])


def supplied_rows(store: Store, run_id: int) -> list[records.SuppliedPair]:
    return _read(store, run_id, records.SuppliedPair, models.SuppliedPair, ["pair_id"])


def pairs(store: Store, run_id: int, *, balanced: bool | None = None) -> list[records.PairTokens]:
    """Every pair, or only those that are, or are not, balanced."""
    source, only = models.Pair.source, []
    if balanced is not None:
        only.append(source == "balanced" if balanced else source != "balanced")
    return _read(store, run_id, records.PairTokens, models.Pair, ["pair_id"], *only)


def head_scores(store: Store, run_id: int) -> list[records.HeadScore]:
    return _read(store, run_id, records.HeadScore, models.HeadScore, ["block", "head"])


def lesioned_heads(store: Store, run_id: int) -> list[records.LesionedHead]:
    return _read(store, run_id, records.LesionedHead, models.LesionedHead, ["block", "head"])


def _read(
    store: Store, run_id: int, record: Any, table: Any, order: list[str], *where: Any
) -> list[Any]:
    """A run's rows of `table` as `record`s, whose fields are named like its columns."""
    query = sa.select(*(getattr(table, name) for name in record._fields))
    query = query.where(table.run_id == run_id, *where).order_by(*order)
    with store.read() as connection:
        return [record(*row) for row in connection.execute(query)]


def able_pairs(store: Store, run_id: int, design: Design) -> list[int]:
    with store.read() as connection:
        return sorted(connection.scalars(symbols.able_pairs(run_id, design)))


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
