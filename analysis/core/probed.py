"""The stored cells of one design that probes, and their means over each relation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmph_db.config import Design
from nmph_db.config.symbols import is_literal
from nmph_db.store.queries.view import RunView


class Probed:
    """Arrays are pair × repetition, for these `pairs` and this `grid`. Each layer is read once."""

    def __init__(
        self, run: RunView, design: Design, pairs: Sequence[int], grid: Sequence[int], layer: int
    ) -> None:
        self.design, self.symbols = design, pd.Index(design.probed)
        self._run, self._any_layer = run, layer
        self._pairs, self._grid = pd.Index(pairs), pd.Index(grid)
        self._by_layer: dict[int, pd.DataFrame] = {}

    def cells(self, layer: int | None = None) -> pd.DataFrame:
        """One row per pair, repetition, cue and response. Only `similarity` needs a layer.

        `trial` is the place in a flat array; `cue` and `response` are places among the symbols.
        """
        layer = self._any_layer if layer is None else layer
        if layer not in self._by_layer:
            rows = self._run.probes(condition=self.design.name, layer=layer)
            pair = self._pairs.get_indexer(pd.Index(rows["pair_id"]))
            point = self._grid.get_indexer(pd.Index(rows["repetition"]))
            ends = {
                end: self.symbols.get_indexer(pd.Index(rows[end])) for end in ("cue", "response")
            }
            rows = rows.assign(trial=pair * len(self._grid) + point, **ends)
            self._by_layer[layer] = rows[(pair >= 0) & (point >= 0)]
        return self._by_layer[layer]

    @property
    def measured(self) -> NDArray[np.bool_]:
        trials = np.arange(len(self._pairs) * len(self._grid))
        return np.isin(trials, self.cells()["trial"]).reshape(len(self._pairs), len(self._grid))

    def means(self, relation: str, value: str, layer: int | None = None) -> NDArray[np.float64]:
        """A relation's mean, or NaN where it has no cell."""
        rows = self._of(relation, layer)
        means = rows[value].groupby(rows["trial"]).mean()
        flat = means.reindex(range(len(self._pairs) * len(self._grid))).to_numpy(float)
        return flat.reshape(len(self._pairs), len(self._grid))

    def parts(self, relation: str, value: str, layer: int | None = None) -> NDArray[np.float64]:
        """Pair × repetition × symbol: how far the cells of each symbol move the pair's mean."""
        rows = self._of(relation, layer)
        apart = rows[value] - rows[value].groupby(rows["repetition"]).transform("mean")
        share = apart / apart.groupby(rows["trial"]).transform("size")
        parts = np.zeros((len(self._pairs) * len(self._grid), len(self.symbols)))
        for end in ("cue", "response"):
            np.add.at(parts, (rows["trial"].to_numpy(), rows[end].to_numpy()), share.to_numpy())
        return parts.reshape(len(self._pairs), len(self._grid), len(self.symbols))

    def _of(self, relation: str, layer: int | None) -> pd.DataFrame:
        rows = self.cells(layer)
        if relation not in self._relations:
            return rows[rows["lag"].isin([int(relation.removeprefix("lag"))])]
        return rows[self._relations[relation][rows["cue"], rows["response"]]]

    @cached_property
    def _relations(self) -> dict[str, NDArray[Any]]:
        """Cue × response masks. A lag has none, since a shuffled list moves it."""
        symbols = self.design.probed
        return {
            name: np.array([[(cue, response) in cells for response in symbols] for cue in symbols])
            for name, cells in self.design.cells.items()
        }

    @cached_property
    def words(self) -> pd.DataFrame:
        """The text of each symbol, with a row for each `pair_id` that has probes."""
        cues = self.cells().drop_duplicates(["pair_id", "cue"])
        words = cues.pivot(index="pair_id", columns="cue", values="cue_text")
        return words.reindex(columns=range(len(self.symbols))).set_axis(self.symbols, axis=1)

    @property
    def drawn(self) -> list[str]:
        """The symbols that differ between pairs, apart from x and y."""
        return [s for s in self.symbols if s not in ("x", "y") and not is_literal(s)]
