"""Sorting a run's pairs into other similarity groups than those it was made with."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import numpy as np

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.checks import check_whole
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.config import Groups
from nmph_db.config.limits import MAX_GROUPS
from nmph_db.errors import InputError


def regrouped(
    snapshots: Sequence[Snapshot], groups: str | int | None, together: bool = False
) -> list[Snapshot]:
    """`groups` is a range, or a number of quantiles: each run's own, unless `together`."""
    if groups is None:
        return list(snapshots)
    if isinstance(groups, str):
        try:
            edges = Groups.parse(groups).edges
        except InputError as error:
            raise InputError(f"groups takes a range or a number: {error}.") from None
        return [_regrouped(snapshot, edges) for snapshot in snapshots]
    count = check_whole("groups, as a number of quantiles,", groups)
    if count > MAX_GROUPS:
        raise InputError(f"groups={count} is over the limit of {MAX_GROUPS:,} groups.")
    parts = [snapshots] if together else [[snapshot] for snapshot in snapshots]
    return [_regrouped(s, _quantiles(part, count)) for part in parts for s in part]


def as_stored(snapshot: Snapshot) -> Snapshot:
    """With the run's own groups, on which its survey and balanced set were drawn."""
    edges = snapshot.config.similarity_groups.edges
    return snapshot if snapshot.edges == edges else _regrouped(snapshot, edges)


def spans(lower_edges: Sequence[float], edges: Sequence[float], joint: str = "or") -> str:
    """Some groups in words. Neighbours are joined into one range."""
    chosen = np.array(sorted(map(edges.index, lower_edges)))
    stretches = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
    return listing((f"{edges[s[0]]:g} to {edges[s[-1] + 1]:g}" for s in stretches), joint)


def _quantiles(snapshots: Sequence[Snapshot], count: int) -> tuple[float, ...]:
    start = np.concatenate([s.pairs["initial_similarity"][s.own] for s in snapshots])
    if not len(start):
        raise lacks.no_rows(snapshots[0], "pairs")
    edges = np.quantile(start, np.linspace(0, 1, count + 1))
    # Groups exclude their upper edge, and the top pair must lie inside.
    edges[-1] = np.nextafter(edges[-1], np.inf)
    return tuple(np.unique(edges).tolist())


def _regrouped(snapshot: Snapshot, edges: tuple[float, ...]) -> Snapshot:
    """A copy that shares the rows already read."""
    place = np.searchsorted(edges, snapshot.pairs["initial_similarity"], side="right")
    lower_edge = np.array([np.nan, *edges[:-1], np.nan])[place]
    other = copy(snapshot)
    other.edges, other.kept = edges, {}
    other.pairs = snapshot.pairs.assign(similarity_group=lower_edge)
    return other
