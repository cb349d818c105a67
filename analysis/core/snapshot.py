"""One consistent reading of a run, which lasts for a single analysis or report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nmph_db.analysis.core.notices import Remedy
from nmph_db.analysis.core.probed import Probed
from nmph_db.config.question_relations import check_value_suits, reads_pair, relations_of, sham_sets
from nmph_db.config.question_scope import LENGTHS, baselines
from nmph_db.errors import InputError
from nmph_db.records import SPACE_MARK
from nmph_db.store.queries.filters import SOURCES
from nmph_db.store.queries.view import RunView

Array: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.intp]

PAIRED = "paired"
POOLED = "pooled"

_OWN_SOURCES = ("searched", "spillover", "supplied")


class Snapshot:
    """A run's rows as arrays of pair × repetition, with NaN where a trial is still to come.

    Rows are only ever added. So the status, grid and pairs are read first, and whatever a worker
    adds beyond them is ignored: a run is never called complete on the strength of fewer rows.

    `designs` either have trials, and are its `conditions`, or are among those that it has `probed`.
    An analysis can name any of `known`: a condition, or a relation of a design that probes.
    """

    def __init__(self, run: RunView, name: str) -> None:
        self.run = run
        self.name = name
        self.status = run.status
        self.config = run.config
        self.model = run.model
        self.grid = pd.Index(self.config.grid)
        self.layer = self.config.layer_index
        self.pairs = run.pairs()
        self.partial = self.status != "complete" or run.status != "complete"
        self.own: Mask = (self.pairs["source"] != "balanced").to_numpy()
        self.identical: Mask = (self.pairs["x_id"] == self.pairs["y_id"]).to_numpy()
        self.room = run.room
        self.designs = self.config.conditions(self.room)
        self.conditions = {n: each for n, each in self.designs.items() if not each.design.probed}
        extent = self.pairs["pair_id"].tolist(), self.config.grid, self.config.probed_layers[0]
        self.probed = {
            name: Probed(run, each.design, *extent)
            for name, each in self.designs.items()
            if each.design.probed
        }
        self.relations = relations_of(self.config)
        self.known = self.conditions | {
            name: self.designs[each.design.name] for name, each in self.relations.items()
        }
        # Each sham's design, with the first of those that differ from it only in the draw.
        # A lone sham of the user's own is a design like any other.
        self.shams = {
            name: first
            for first, own in sham_sets(self.config).items()
            for name in own
            if own[1:] or self.designs[name].design not in self.config.designs
        }
        # What a sentence calls one of its pairs.
        self.unit = "participant" if self.config.participants else "pair"
        self.edges = self.config.similarity_groups.edges
        # Results that a page needs more than once.
        self.kept: dict[str, Any] = {}
        self._trial_rows: dict[str, pd.DataFrame] = {}
        self._trials: dict[tuple[str, str], Array] = {}
        self._by_layer: dict[tuple[str, int, str, bool], Array] = {}
        self._layers: dict[str, list[int]] = {}
        self._interference: dict[tuple[int, int], Array] = {}

    @property
    def grouped(self) -> Mask:
        return self.pairs["similarity_group"].notna().to_numpy()

    @property
    def state(self) -> str:
        """Of an unfinished run. It may have been extended since its status was read."""
        return {"complete": "being extended", "failed": "stopped by a failure"}.get(
            self.status, self.status
        )

    @property
    def resumption(self) -> Remedy | None:
        """None for a run that is complete, or that a worker is on."""
        if self.status in ("complete", "running"):
            return None
        lead = "To try again" if self.status == "failed" else "To compute the rest"
        return Remedy(lead, "resume", self.run.name)

    @cached_property
    def words(self) -> pd.DataFrame:
        """`x_word` and `y_word` by `pair_id`, which match pairs across runs and tokenizers."""
        pairs, words = self.pairs.set_index("pair_id"), {}
        for side in "xy":
            by_id = f"{self.model.tokenizer_hash}:" + self._spelt(pairs[f"{side}_id"])
            # Pieces of characters all read alike, so they go by their id.
            is_piece = pairs[side].str.contains("\ufffd")
            words[f"{side}_word"] = word_of(pairs[side]).mask(is_piece, by_id)
        return pd.DataFrame(words)

    @cached_property
    def tokens(self) -> pd.Series[str]:
        """Each pair's tokens, which match it across runs of one model. An item's id would not."""
        return self._spelt(self.pairs["x_id"]) + ", " + self._spelt(self.pairs["y_id"])

    @cached_property
    def lengths(self) -> pd.DataFrame:
        """`x_tokens` and `y_tokens` by `pair_id`, whatever the user's own columns are called."""
        pairs, items = self.pairs.set_index("pair_id"), self.run.item_tokens()
        counts = pairs[["x_id", "y_id"]].map(lambda item: len(items.get(item, [item])))
        return counts.set_axis(list(LENGTHS), axis=1).astype("int64")

    def _spelt(self, ids: pd.Series[int]) -> pd.Series[str]:
        items = self.run.item_tokens()
        return pd.Series([" ".join(map(str, items.get(n, [n]))) for n in ids], ids.index, str)

    def reads_pair(self, conditions: Iterable[str]) -> bool:
        return reads_pair(conditions, self.relations)

    @cached_property
    def only_probes(self) -> bool:
        """Whether its pairs are there only to play participants, so `paired` is of no interest."""
        config = self.config
        if not (config.participants and self.probed) or config.control or config.measures:
            return False
        if config.interference_sample or any(not d.probed or d.has_pair for d in config.designs):
            return False
        asked = [each.question for each in self.run.stored_questions()]
        return not self.reads_pair(n for q in asked for n in (q.condition, q.baseline) if n)

    def lists(self, conditions: Iterable[str]) -> pd.DataFrame:
        """By `pair_id`, the text of each symbol that these relations' designs drew and probed."""
        names = {self.known[name].design.name for name in conditions if name in self.relations}
        found = {
            s: each.words[s]
            for each in map(self.probed.__getitem__, sorted(names))
            for s in each.drawn
        }
        return pd.DataFrame(found, pd.Index(self.pairs["pair_id"]), dtype=str)

    def units(self, conditions: Sequence[str]) -> pd.DataFrame:
        """By `pair_id`, what makes two observations of these conditions the same, or related.

        Where x and y play no part, a pair goes by its number and the whole list that it studied.
        """
        units = self.pairs.set_index("pair_id")[["similarity_group"]].join(self.words)
        if self.reads_pair(conditions):
            return units.assign(identical=self.identical, tokens=self.tokens.to_numpy())
        lists = pd.Series(map(str, self.lists(conditions).itertuples(name=None)), units.index, str)
        words = lists.str.replace(SPACE_MARK, "")
        none = {"similarity_group": np.nan, "identical": False}
        return units.assign(x_word=words, y_word=words, tokens=lists, **none)

    def baselines(self, name: str) -> list[str]:
        """The conditions behind a baseline: `sham` stands for all of the run's different shams.

        A sham that still lacks some pairs is left out, so that it takes none from the others.
        """
        if len(shams := baselines(name, self.config)) == 1:
            return list(shams)
        first_with: dict[object, str] = {}
        pairs = [(~np.isnan(self.stored(sham))).any(axis=1).sum() for sham in shams]
        for sham in (sham for sham, n in zip(shams, pairs, strict=True) if n == max(pairs)):
            first_with.setdefault(frozenset(self.heads(sham)) or sham, sham)
        return list(first_with.values())

    def is_later_sham(self, condition: str) -> bool:
        """Where a first sham is named, these are meant too."""
        name = self.known[condition].design.name if condition in self.known else condition
        return self.shams.get(name, name) != name

    def legend_name(self, design: str) -> str:
        """Shams that differ only in the draw go under one name."""
        first = self.shams.get(design)
        return f"{first}s" if first and list(self.shams.values()).count(first) > 1 else design

    def heads(self, condition: str) -> list[str]:
        """The heads that a condition silences, as `block.head`."""
        name = self.known[condition].design.name if condition in self.known else condition
        own = self.lesions[self.lesions["condition"] == name]
        return [f"{block}.{head}" for block, head in zip(own["block"], own["head"], strict=True)]

    @cached_property
    def measure_values(self) -> list[str]:
        return list(self.run.measure_values)

    @cached_property
    def head_scores(self) -> pd.DataFrame:
        return self.run.head_scores()

    @cached_property
    def lesions(self) -> pd.DataFrame:
        return self.run.lesions()

    @cached_property
    def survey(self) -> pd.DataFrame:
        return self.run.survey()[["similarity", "interference"]]

    def stored(self, condition: str) -> Array:
        """A value that the condition has wherever it was computed."""
        return self.trials("share" if condition in self.relations else "correct", condition)

    def trials(self, value: str = "correct", condition: str = PAIRED) -> Array:
        """A column of `run.trials()`, or a relation's mean of one of `run.probes()`."""
        check_value_suits(value, condition, condition in self.relations)
        if (value, condition) not in self._trials:
            read = self._of_relation if condition in self.relations else self._of_trials
            self._trials[value, condition] = read(value, condition)
        return self._trials[value, condition]

    def _of_trials(self, value: str, condition: str) -> Array:
        if condition not in self._trial_rows:
            self._trial_rows[condition] = self.run.trials(condition)
        return self._spread(self._trial_rows[condition], value)

    def _of_relation(self, value: str, condition: str, layer: int | None = None) -> Array:
        design, name = self.relations[condition]
        return self.probed[design.name].means(name, value, layer)

    def at_layers(
        self, value: str, layers: Sequence[int], condition: str = PAIRED, balanced: bool = False
    ) -> Array:
        """The mean over `layers` of the similarity, or of a measure's value."""
        self.fetch(value, layers, condition, balanced)
        arrays = [self._by_layer[value, layer, condition, balanced] for layer in layers]
        return np.asarray(np.mean(arrays, axis=0))

    def fetch(self, value: str, layers: Iterable[int], condition: str, balanced: bool) -> None:
        """Read the layers not yet read, in one query."""
        missing = {n for n in layers if (value, n, condition, balanced) not in self._by_layer}
        if not missing:
            return
        check_value_suits(value, condition, condition in self.relations)
        # Trials are read first, so that every known trial is found below.
        unwritten = np.isnan(self.stored(condition))
        if condition in self.relations:
            found = {layer: self._of_relation(value, condition, layer) for layer in missing}
        else:
            found = self._of_layers(value, sorted(missing), condition, balanced)
        for layer, values in found.items():
            self._by_layer[value, layer, condition, balanced] = np.where(unwritten, np.nan, values)

    def _of_layers(
        self, value: str, layers: list[int], condition: str, balanced: bool
    ) -> dict[int, Array]:
        # With every part of the key named, the store finds these rows without reading the others.
        source = SOURCES if balanced else _OWN_SOURCES
        wanted = layers, self.config.grid, condition
        if value == "similarity":
            rows = self.run.similarities(*wanted, source=source)
        else:
            rows = self.run.measures(value, *wanted, source=source)
        column = "similarity" if value == "similarity" else "value"
        return {layer: self._spread(rows[rows["layer"] == layer], column) for layer in layers}

    def layers_of(self, value: str) -> list[int]:
        """The layers at which a measure's value is stored so far."""
        if value not in self._layers:
            stored = value in self.measure_values
            layers = self.run.measures(value, repetition=1)["layer"].tolist() if stored else []
            self._layers[value] = sorted(set(layers))
        return self._layers[value]

    def interference(self, layers: Sequence[int], repetition: int = 1) -> Array:
        """Pair × layer."""
        if missing := [n for n in layers if (n, repetition) not in self._interference]:
            rows = self.run.interference(missing, repetition)
            for layer in missing:
                values = rows[rows["layer"] == layer].set_index("pair_id")["interference"]
                self._interference[layer, repetition] = self.pairs["pair_id"].map(values).to_numpy()
        return np.column_stack([self._interference[layer, repetition] for layer in layers])

    def _spread(self, rows: pd.DataFrame, column: str) -> Array:
        pair = pd.Index(self.pairs["pair_id"]).get_indexer(pd.Index(rows["pair_id"]))
        point = self.grid.get_indexer(pd.Index(rows["repetition"]))
        known = (pair >= 0) & (point >= 0)
        values = np.full((len(self.pairs), len(self.grid)), np.nan)
        values[pair[known], point[known]] = rows[column].to_numpy()[known]
        return values


def word_of(tokens: pd.Series[str]) -> pd.Series[str]:
    """A word is the same with or without its leading space."""
    return tokens.str.replace(f"^{SPACE_MARK}(?=.)", "", regex=True)


OneRun: TypeAlias = RunView | Snapshot
Runs: TypeAlias = OneRun | Iterable[OneRun]


def read(runs: Runs) -> list[Snapshot]:
    """Each run once. Runs of one name from different stores are told apart by their UUID."""
    many = isinstance(runs, Iterable) and not isinstance(runs, str | pd.DataFrame)
    given: list[object] = list(runs) if many and isinstance(runs, Iterable) else [runs]
    unique: dict[str, OneRun] = {}
    for run in given:
        if not isinstance(run, RunView | Snapshot):
            raise InputError(
                'An analysis takes a run or a list of runs, such as db["name"] or '
                f"[db[name] for name in db.runs().name], not a {type(run).__name__}."
            )
        unique.setdefault((run.run if isinstance(run, Snapshot) else run).uuid, run)
    if not unique:
        raise InputError("An analysis needs at least one run.")
    uses = Counter(run.name for run in unique.values())
    return [
        run
        if isinstance(run, Snapshot)
        else Snapshot(run, run.name if uses[run.name] == 1 else f"{run.name} ({uuid[:8]})")
        for uuid, run in unique.items()
    ]


def read_one(run: Runs) -> Snapshot:
    first, *others = read(run)
    if others:
        raise InputError(f"This takes one run, not {len(others) + 1}.")
    return first
