"""One consistent reading of a run, which lasts for a single analysis or report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nmph_db.analysis.notices import Remedy
from nmph_db.analysis.stats.words import COMPARED
from nmph_db.config import MEASURES
from nmph_db.config.conditions import Conditions
from nmph_db.config.contrasts import Contrast, of_relations, supported
from nmph_db.config.question_scope import LENGTHS
from nmph_db.config.symbols import is_literal
from nmph_db.config.values import VALUES
from nmph_db.errors import InputError, resuming_can_help
from nmph_db.records import SPACE_MARK
from nmph_db.run_prompts import symbol_texts
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue.status import failures

PAIRED = "paired"
POOLED = "pooled"
WORDS = ["x_word", "y_word"]


class Snapshot:
    """A run's config, pairs and conditions. Its values are read on demand, by `scores`.

    Rows are only ever added. So the status, grid and pairs are read first, and whatever a worker
    adds beyond them is ignored: a run is never called complete on the strength of fewer rows.

    `pairs` and `columns`, which holds the user's own, are indexed by `pair_id`. `pairs` leaves the
    balanced ones out, except in the copy that `with_balanced` gives.
    """

    def __init__(self, view: RunView, name: str) -> None:
        self.view = view
        self.name = name
        self.status = view.status
        self.config = view.config
        self.model = view.model
        self.grid = pd.Index(self.config.grid, name="repetition")
        self.layer = self.config.layer
        stored = view.pairs().set_index("pair_id")
        self.partial = self.status != "complete" or view.status != "complete"
        self.room = view.room
        self.conditions = Conditions(self.config, self.room)
        self.columns = stored[list(dict.fromkeys([*view.extra_columns, *LENGTHS]))]
        self.all_pairs = self._described(stored)
        self.pairs = self.all_pairs[self.all_pairs["source"] != "balanced"]
        self.edges = self.config.similarity_groups.edges
        # What a sentence calls one of its pairs.
        self.unit = "participant" if self.config.participants else "pair"
        self.cache: dict[Any, Any] = {}

    def _described(self, stored: pd.DataFrame) -> pd.DataFrame:
        """`tokens` matches a pair across runs of one model, and its words across any models."""
        items = self.view.item_tokens()
        described: dict[str, Any] = {"identical": stored["x_id"] == stored["y_id"]}
        spelt = {}
        for side in "xy":
            tokens = [items.get(item, [item]) for item in stored[f"{side}_id"]]
            texts = [" ".join(map(str, each)) for each in tokens]
            spelt[side] = pd.Series(texts, stored.index, str)
            # Pieces of characters all read alike, so they go by their id.
            by_id = f"{self.model.tokenizer_hash}:" + spelt[side]
            is_piece = stored[side].str.contains("\ufffd")
            described[f"{side}_word"] = word_of(stored[side]).mask(is_piece, by_id)
        kept = stored[["x", "y", "source", "similarity_group", "initial_similarity"]]
        return kept.assign(**described, tokens=spelt["x"] + ", " + spelt["y"])

    def with_balanced(self) -> Snapshot:
        """For the analyses by interference, which alone use the balanced pairs."""
        if len(self.pairs) == len(self.all_pairs):
            return self
        other = copy(self)
        other.pairs, other.cache = self.all_pairs, self.cache.setdefault("with balanced", {})
        return other

    def with_groups(self, edges: tuple[float, ...]) -> Snapshot:
        """A copy whose pairs are sorted into other similarity groups."""
        place = np.searchsorted(edges, self.all_pairs["initial_similarity"], side="right")
        other = copy(self)
        other.edges = edges
        lower_edges = np.array([np.nan, *edges[:-1], np.nan])  # NaN below and above the groups
        other.all_pairs = self.all_pairs.assign(similarity_group=lower_edges[place])
        other.pairs = other.all_pairs.loc[self.pairs.index]
        return other

    @property
    def state(self) -> str:
        """Of an unfinished run. It may have been extended since its status was read."""
        states = {"complete": "being extended", "failed": "stopped by a failure"}
        return states.get(self.status, self.status)

    @property
    def resumption(self) -> Remedy | None:
        """None for a run that is complete, that a worker is on, or that would only fail again."""
        with self.view.store.read() as connection:
            failed = failures(connection, self.view.id)
        can_help = all(resuming_can_help(error) for _, error in failed)
        if self.status in ("complete", "running") or not can_help:
            return None
        lead = "To try again" if self.status == "failed" else "To compute the rest"
        return Remedy(lead, "resume", self.view.name)

    @cached_property
    def only_probes(self) -> bool:
        """Whether its pairs are there only to play participants, so `paired` is of no interest."""
        config = self.config
        if not (config.participants and self.conditions.probing):
            return False
        if config.control or config.measures or config.interference_sample:
            return False
        if any(not design.probed or design.has_pair for design in config.own_designs):
            return False
        asked = (each.question for each in self.view.stored_questions())
        return not any(self.conditions.reads_pair(question.conditions) for question in asked)

    def contrasts(self, *, relations: bool = False) -> list[Contrast]:
        """Those that its designs support, of trials or else of relations."""
        names = [name for name in self.conditions.listed if name not in self.conditions.cells]
        designs = [self.conditions.design(name) for name in names]
        return of_relations(designs) if relations else supported(designs)

    @cached_property
    def symbol_texts(self) -> pd.DataFrame:
        """By `pair_id`, the text that each symbol stood for, apart from `?` and quoted text."""
        return symbol_texts(self.view).set_index("pair_id").reindex(self.all_pairs.index)

    def list_words(self, names: Sequence[str]) -> pd.DataFrame:
        """The texts that these relations' designs drew and probed, apart from x and y."""
        relations = [name for name in names if self.conditions.is_relation(name)]
        designs = sorted(self.conditions.stored_designs(relations))
        probed = (s for name in designs for s in self.conditions.designs[name].design.probed)
        drawn = [s for s in dict.fromkeys(probed) if s not in ("x", "y") and not is_literal(s)]
        if not drawn:
            return pd.DataFrame(index=self.pairs.index)
        return self.symbol_texts.reindex(index=self.pairs.index, columns=drawn).astype(str)

    def units(self, names: Sequence[str]) -> pd.DataFrame:
        """`pairs`, as these conditions see them.

        Where x and y play no part, a pair has no group, and goes by the whole list that it studied.
        """
        if self.conditions.reads_pair(names):
            return self.pairs.join(self._compared_words(names))
        studied = self.list_words(names).itertuples(name=None)
        lists = pd.Series(map(str, studied), self.pairs.index, str)
        words = lists.str.replace(SPACE_MARK, "")
        return self.pairs.assign(
            x_word=words, y_word=words, tokens=lists, similarity_group=np.nan, identical=False
        )

    def _compared_words(self, names: Sequence[str]) -> pd.DataFrame:
        """Where tests compare other items than x and y, errors must allow for those words."""
        designs = [self.conditions.designs[n].design for n in self.conditions.stored_designs(names)]
        compared = {design.compared for design in designs if not design.probed}
        if len(compared) != 1 or compared == {("x", "y")}:
            return pd.DataFrame(index=self.pairs.index)
        # `?` and quoted text have no column, and then the pair's own word stands in.
        sides = zip(COMPARED, compared.pop(), "xy", strict=True)
        texts = {key: self.symbol_texts.get(symbol, self.pairs[own]) for key, symbol, own in sides}
        return pd.DataFrame({key: word_of(own.astype(str)) for key, own in texts.items()})

    @cached_property
    def lesions(self) -> dict[str, list[str]]:
        """The heads that each design silences, as `block.head`."""
        heads: dict[str, list[str]] = {}
        for design, block, head in self.view.lesions().itertuples(index=False):
            heads.setdefault(design, []).append(f"{block}.{head}")
        return heads

    @cached_property
    def measures(self) -> dict[str, tuple[str, ...]]:
        """Each measure's values. A value whose measure only another program knows stands alone."""
        known = {name: MEASURES[name].values for name in self.config.measures if name in MEASURES}
        placed = {value for values in known.values() for value in values}
        stored = self.view.measure_values if self.config.measures else ()
        return known | {value: (value,) for value in stored if value not in placed}

    @property
    def measure_values(self) -> list[str]:
        return [value for values in self.measures.values() for value in values]

    def stored_layers(self, value: str, names: Iterable[str] = ()) -> list[int]:
        """The layers at which these conditions have a value so far."""
        if any(map(self.conditions.is_relation, names)):
            return sorted(self.config.probed_layers)
        if value in VALUES:
            return list(range(self.model.layers + 1))
        if ("layers", value) not in self.cache:
            rows = self.view.measures(value, repetition=1)
            self.cache["layers", value] = sorted(set(rows["layer"].tolist()))
        return list(self.cache["layers", value])


def word_of(tokens: pd.Series[str]) -> pd.Series[str]:
    """A word is the same with or without its leading space."""
    return tokens.str.replace(f"^{SPACE_MARK}(?=.)", "", regex=True)


OneRun: TypeAlias = RunView | Snapshot
Runs: TypeAlias = OneRun | Iterable[OneRun]


def read(runs: Runs) -> list[Snapshot]:
    """Each run once. Runs of one name from different stores are told apart by their UUID."""
    given: list[object] = [runs]
    if isinstance(runs, Iterable) and not isinstance(runs, str | pd.DataFrame):
        given = list(runs)
    unique: dict[str, OneRun] = {}
    for run in given:
        if not isinstance(run, RunView | Snapshot):
            raise InputError(
                'An analysis takes a run or a list of runs, such as db["name"] or '
                f"db.select(names), not a {type(run).__name__}."
            )
        unique.setdefault((run.view if isinstance(run, Snapshot) else run).uuid, run)
    if not unique:
        raise InputError("An analysis needs at least one run.")
    uses = Counter(run.name for run in unique.values())
    snapshots = []
    for uuid, run in unique.items():
        name = run.name if uses[run.name] == 1 else f"{run.name} ({uuid[:8]})"
        snapshots.append(run if isinstance(run, Snapshot) else Snapshot(run, name))
    return snapshots


def read_one(run: Runs) -> Snapshot:
    first, *others = read(run)
    if others:
        raise InputError(f"This takes one run, not {len(others) + 1}.")
    return first
