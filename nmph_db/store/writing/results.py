"""Write the experiment's records as rows."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import sqlalchemy as sa

from nmph_db import records
from nmph_db.store import models
from nmph_db.store.columns import Base, table_of
from nmph_db.store.writing.inserts import insert_columns
from nmph_db.store.writing.shared_rows import ensure_conditions

# Parents before children. A record's fields are its table's columns.
_TABLES: dict[Any, type[Base]] = {
    records.Item: models.Item,
    records.SuppliedPair: models.SuppliedPair,
    records.LayerScale: models.LayerScale,
    records.RangeSample: models.RangeSample,
    records.SampledToken: models.SampledToken,
    records.Attempt: models.SearchAttempt,
    records.Step: models.SearchStep,
    records.Outcome: models.SearchOutcome,
    records.Pair: models.Pair,
    records.ControlContext: models.ControlContext,
    records.PairSymbol: models.PairSymbol,
    records.QuotedToken: models.QuotedToken,
    records.HeadScore: models.HeadScore,
    records.LesionedHead: models.LesionedHead,
}


def write_records(connection: sa.Connection, run_id: int, items: Iterable[records.Record]) -> None:
    by_kind: dict[Any, list[Any]] = defaultdict(list)
    for item in items:
        by_kind[type(item)].append(item)
    for kind, model in _TABLES.items():
        if rows := by_kind[kind]:
            columns = dict(zip(kind._fields, zip(*rows, strict=True), strict=True))
            insert_columns(connection, table_of(model), {"run_id": run_id}, columns)

    def write(model: type[Base], keys: dict[str, int], **arrays: Any) -> None:
        full = np.broadcast_arrays(*arrays.values())
        columns = {name: array.ravel().tolist() for name, array in zip(arrays, full, strict=True)}
        insert_columns(connection, table_of(model), {"run_id": run_id, **keys}, columns)

    measured = by_kind[records.TrialBatch] + [b.trials for b in by_kind[records.MeasureBatch]]
    batches = [*measured, *by_kind[records.ProbeBatch]]
    condition_ids = ensure_conditions(connection, {batch.condition for batch in batches})
    for trials in by_kind[records.TrialBatch]:
        condition = {"condition_id": condition_ids[trials.condition]}
        pair_id, repetition = np.ix_(trials.pair_ids, trials.repetitions)
        write(
            models.Trial,
            condition,
            pair_id=pair_id,
            repetition=repetition,
            correct=trials.correct,
            predicted_id=trials.predicted_id,
            target_logprob=trials.target_logprob,
            target_rank=trials.target_rank,
        )
        write(
            models.Similarity,
            condition,
            pair_id=pair_id[..., None],
            repetition=repetition[..., None],
            layer=np.arange(trials.similarity.shape[-1]),
            similarity=trials.similarity,
        )
    for trials in measured:
        pair_id, repetition = np.ix_(trials.pair_ids, trials.repetitions)
        layers = np.arange(trials.similarity.shape[-1])
        for name, values in trials.measures.items():
            write(
                models.Measure,
                {"condition_id": condition_ids[trials.condition]},
                pair_id=pair_id[..., None],
                repetition=repetition[..., None],
                layer=layers[-values.shape[-1] :],
                measure=np.array(name, object),
                value=values,
            )
    for probes in by_kind[records.ProbeBatch]:
        condition = {"condition_id": condition_ids[probes.condition]}
        cue, response = np.nonzero(~np.eye(len(probes.symbols), dtype=bool))
        symbols, cells = np.array(probes.symbols, object), np.s_[:, :, cue, response]
        key = {
            "pair_id": np.array(probes.pair_ids)[:, None, None],
            "repetition": np.array(probes.repetitions)[:, None],
            "cue": symbols[cue],
            "response": symbols[response],
        }
        lag = probes.lag[cells].astype(object)
        lag[lag == 0] = None
        write(
            models.Probe,
            condition,
            **key,
            lag=lag,
            logprob=probes.logprob[cells],
            share=probes.share[cells],
        )
        write(
            models.ProbeSimilarity,
            condition,
            **{name: array[..., None] for name, array in key.items()},
            layer=np.array(probes.layers),
            similarity=probes.similarity[cells],
        )
    for batch in by_kind[records.InterferenceBatch]:
        write(
            models.Interference,
            {"repetition": batch.repetition},
            pair_id=np.array(batch.pair_ids)[:, None],
            layer=np.arange(batch.interference.shape[-1]),
            interference=batch.interference,
        )
    for cue in by_kind[records.SurveyBatch]:
        write(
            models.SurveyPair,
            {"x_id": cue.x_id},
            y_id=cue.y_ids,
            similarity=cue.similarity,
            interference=cue.interference,
        )
