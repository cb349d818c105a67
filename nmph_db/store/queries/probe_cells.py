"""The cells of one probing design as bare numbers, for analyses that read millions of them."""

from __future__ import annotations

from typing import Any

import pandas as pd
import sqlalchemy as sa

from nmph_db.config import Design
from nmph_db.store.models import Condition, Pair, Probe, ProbeSimilarity


def probe_cells(
    connection: sa.Connection, run_id: int, design: Design, layer: int | None
) -> pd.DataFrame:
    """With `share` and `logprob`, or given a layer, with `similarity`.

    `cue` and `response` are places among the design's probed symbols. `lag` is 0 if there is none.
    """
    lag = sa.func.coalesce(Probe.lag, 0).label("lag")
    condition = sa.select(Condition.id).filter_by(name=design.name).scalar_subquery()
    query = sa.select(Probe.pair_id, Probe.repetition, Probe.cue, Probe.response, lag)
    query = query.where(Probe.run_id == run_id, Probe.condition_id == condition)
    # The key has the pair before the design, so without this every design's rows would be read.
    query = query.where(Probe.pair_id.in_(sa.select(Pair.pair_id).filter_by(run_id=run_id)))
    if layer is None:
        query = query.add_columns(Probe.share, Probe.logprob)
    else:
        query = query.add_columns(ProbeSimilarity.similarity).join_from(Probe, ProbeSimilarity)
        query = query.where(ProbeSimilarity.layer == layer)
    with connection.execute(query) as result:
        cursor: Any = result.cursor  # the driver's own rows are much quicker than SQLAlchemy's
        table = pd.DataFrame(cursor.fetchall(), columns=list(result.keys()))
    symbols = pd.Index(design.probed)
    return table.assign(
        cue=symbols.get_indexer(pd.Index(table["cue"])),
        response=symbols.get_indexer(pd.Index(table["response"])),
    )
