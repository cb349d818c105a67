"""The stored cells of one design that probes, and their means over each relation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from nmph_db.config import Design
from nmph_db.store.queries.view import RunView

_TRIAL = ["pair_id", "repetition"]
_KEPT = [*_TRIAL, "cue", "response", "lag", "share", "logprob", "similarity"]


class Probed:
    """Each layer's rows are read once. A later reading keeps to the first one's probes."""

    def __init__(self, run: RunView, design: Design, layers: Sequence[int]) -> None:
        self.design = design
        self._run, self._any_layer = run, layers[0]
        self._by_layer: dict[int, pd.DataFrame] = {}

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return self._run.probes(condition=self.design.name, layer=self._any_layer)

    def cells(self, layer: int | None = None) -> pd.DataFrame:
        """One row per pair, repetition, cue and response. Only `similarity` needs a layer."""
        if layer is None or layer == self._any_layer:
            return self._rows
        if layer not in self._by_layer:
            known = self._rows[_TRIAL].drop_duplicates()
            rows = self._run.probes(condition=self.design.name, layer=layer)
            self._by_layer[layer] = rows[_KEPT].merge(known)
        return self._by_layer[layer]

    def means(self, relation: str, value: str, layer: int | None = None) -> pd.DataFrame:
        """A relation's mean for each pair and repetition that has any of its cells."""
        rows = self.cells(layer)
        if relation in self.design._cells:
            cells = pd.MultiIndex.from_frame(rows[["cue", "response"]])
            rows = rows[cells.isin(self.design._cells[relation])]
        else:
            rows = rows[rows["lag"].isin([int(relation.removeprefix("lag"))])]
        return rows[value].astype(float).groupby([rows[key] for key in _TRIAL]).mean().reset_index()

    @cached_property
    def words(self) -> pd.DataFrame:
        """The text of each symbol, with a row for each `pair_id`."""
        cues = self._rows.drop_duplicates(["pair_id", "cue"]).astype({"cue": str, "cue_text": str})
        words = cues.pivot(index="pair_id", columns="cue", values="cue_text")
        return words.reindex(columns=list(self.design._probed))

    @cached_property
    def lists(self) -> pd.Series[str]:
        """Each pair's words as one text."""
        return pd.Series(list(map("\n".join, self.words.to_numpy())), self.words.index, str)

    @property
    def word_count(self) -> int:
        return len(set(self.words.to_numpy().ravel()))

    @property
    def uses(self) -> float:
        """How often a word was drawn, on average over those that were."""
        return self.words.size / max(self.word_count, 1)
