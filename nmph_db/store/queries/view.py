"""`RunView`: everything that can be read about one run, and no way to change it."""

from __future__ import annotations

import json
from collections.abc import Callable, Generator
from dataclasses import asdict, fields
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import sqlalchemy as sa

from nmph_db.config import MEASURES, Condition, ResolvedConfig
from nmph_db.config.grid import format_grid
from nmph_db.config.layers import resolve_layer
from nmph_db.config.registry import MetricTraits, SearchTraits
from nmph_db.config.room import Room
from nmph_db.errors import MissingDataError, RunNotFoundError
from nmph_db.records import Ints, ModelInfo
from nmph_db.store import models
from nmph_db.store.access.connection import Store
from nmph_db.store.access.engines import to_json
from nmph_db.store.access.interrupts import interruptible
from nmph_db.store.models import ConfigRevision, Run, SearchAttempt
from nmph_db.store.queries import (
    coverage,
    frames,
    items,
    symbols,
    trial_frames,
)
from nmph_db.store.queries.catalog import CURRENT_CONFIG
from nmph_db.store.queries.filters import (
    Clauses,
    Edges,
    Names,
    Numbers,
    PairFilter,
    Tokens,
    among,
    chosen_names,
    has_token,
    in_groups,
    listed,
)
from nmph_db.store.queries.questions import (
    StoredQuestion,
    as_frame,
    current_config,
    stored_questions,
    stored_values,
)
from nmph_db.store.queue import planning
from nmph_db.store.queue.status import failures, status_column, work_summary

Found = TypeVar("Found")
SKIPPED_ROWS = "skipped_rows"  # a key of a run's origin


@lru_cache(maxsize=256)
def _parsed(options: str, tags: tuple[str, ...] = ()) -> ResolvedConfig:
    """Nearly every read needs the config, and checking its designs again would cost the most."""
    return ResolvedConfig.create(**json.loads(options), tags=tags)


@lru_cache(maxsize=256)
def _conditions(config: ResolvedConfig, room: Room) -> dict[str, Condition]:
    """Each condition's reads ask for all of them, and a design can have hundreds of cells."""
    return config.conditions(room)


class RunView:
    """A stored run. Each call reads the store afresh, and a filter left out means all.

    Filters take one value or several. `group` is a group's lower edge. `token` is an id or text,
    and keeps the pairs that have it as `x` or `y`.
    """

    def __init__(self, store: Store, run_id: int) -> None:
        self.store = store
        self.id = run_id
        with store.read() as connection:
            row = self._present(connection.execute(sa.select(Run).filter_by(id=run_id)).first())
        self.name: str = row.name
        self.uuid: str = row.uuid
        self.owner: str = row.owner
        self.method_version: int = row.method_version
        self.row = row
        self._kept: dict[tuple[str, int], Any] = {}

    @property
    def status(self) -> str:
        """One of queued, running, interrupted, complete, failed and cancelled.

        >>> run.status
        'complete'
        """
        with self.store.read() as connection:
            query = sa.select(Run.id, status_column(connection)).where(Run.id == self.id)
            return str(self._present(connection.execute(query).first())[1])

    @property
    def config(self) -> ResolvedConfig:
        """The resolved options, after any extensions.

        >>> run.config.grid[0]
        1
        """
        with self.store.read() as connection:
            query = sa.select(ConfigRevision.config).join(Run, CURRENT_CONFIG)
            options = self._present(connection.scalar(query.where(Run.id == self.id)))
        return _parsed(to_json(options), self.tags)

    @property
    def config_history(self) -> list[ResolvedConfig]:
        """The config as first given, and after each `extend`.

        >>> run.config_history[-1].per_group == run.config.per_group
        True
        """
        return [_parsed(to_json(row.config)) for row in self._revisions()]

    @property
    def conditions(self) -> dict[str, Condition]:
        """Each design by name, with the repetitions that it covers and those that it left out.

        >>> run.conditions["paired"].grid == run.config.grid
        True
        """
        return dict(_conditions(self.config, self.room))

    @property
    def measure_values(self) -> tuple[str, ...]:
        """The names of the values that the run's measures store."""
        known = [MEASURES[name] for name in self.config.measures if name in MEASURES]
        with self.reading() as connection:
            stored = stored_values(connection, self.id)
        return tuple(dict.fromkeys([*(value for m in known for value in m.values), *stored]))

    @cached_property
    def search_traits(self) -> SearchTraits:
        """What kind of search the run's strategy is."""
        return SearchTraits(**self.row.origin["search_traits"])

    @cached_property
    def metric_traits(self) -> MetricTraits:
        """What kind of similarity the run's metric is."""
        return MetricTraits(**self.row.origin["metric_traits"])

    @property
    def metric_description(self) -> str:
        """The metric in words."""
        return self.metric_traits.description

    @cached_property
    def model(self) -> ModelInfo:
        """The pinned model: its name, commit, shape and BOS token.

        >>> run.model.layers >= run.config.layer
        True
        """
        columns = [getattr(models.Model, field.name) for field in fields(ModelInfo)]
        with self.store.read() as connection:
            query = sa.select(*columns).where(models.Model.id == self.row.model_id)
            return ModelInfo(*connection.execute(query).one())

    @property
    def tags(self) -> tuple[str, ...]:
        """The run's tags, sorted.

        >>> "no such tag" in run.tags
        False
        """
        with self.store.read() as connection:
            query = sa.select(models.Tag.tag).filter_by(run_id=self.id)
            return tuple(sorted(connection.scalars(query)))

    @property
    def provenance(self) -> dict[str, Any]:
        """Who made the run and when, from which files, with which model and versions, and where.

        `skipped` counts the pairs and the words that `skipped()` lists.

        >>> sorted(run.provenance["work"][0])[:3]
        ['device', 'finished_at', 'host']
        """
        with self.store.read() as connection:
            work = work_summary(connection, self.id)
        hidden = ("search_traits", "metric_traits", "former_defaults", SKIPPED_ROWS)
        return {
            "skipped": {"pairs": 0, "words": 0},
            **{key: value for key, value in self.row.origin.items() if key not in hidden},
            "uuid": self.uuid,
            "owner": self.owner,
            "created_at": self.row.created_at,
            "method_version": self.method_version,
            "model": asdict(self.model),
            "revisions": [
                {"revision": row.revision, "by": row.created_by, "at": row.created_at}
                for row in self._revisions()
            ],
            "work": work,
        }

    @property
    def interference_sample_ids(self) -> list[int]:
        """The tokens that interference is measured against, in order of id."""
        token = models.SampledToken
        with self.store.read() as connection:
            query = sa.select(token.token_id).filter_by(run_id=self.id).order_by(token.token_id)
            return list(connection.scalars(query))

    @property
    def extra_columns(self) -> list[str]:
        """The columns that came with supplied pairs; `pairs()` has them too."""
        return list(self.row.origin.get("extra_columns", []))

    def token_ids(self, vocabulary: str = "eligible") -> Ints:
        """The ids of the run's vocabulary, or with `"words"` those that the sample comes from."""
        (name,) = chosen_names(vocabulary, ("eligible", "words"), "vocabulary")
        with self.reading() as connection:
            return items.vocabulary(connection, self.id, name)

    def token_text(self, token_id: Numbers = None) -> dict[int, str]:
        """The text of tokens and items by id, with a leading space shown as `▁`.

        >>> trials = run.trials()
        >>> predicted = trials.predicted_id.map(run.token_text(trials.predicted_id.unique()))
        """
        with self.reading() as connection:
            return items.texts(connection, self.id, token_id)

    def pairs(
        self,
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row for each pair. `x_tokens` and `y_tokens` count the tokens of its two items.

        >>> run.pairs(source="searched").columns[:5].tolist()
        ['pair_id', 'x_id', 'y_id', 'x', 'y']
        """
        chosen = PairFilter(self.id, pair_id, group, token, source)
        with self.reading() as connection:
            return frames.pairs(connection, self.row.model_id, chosen, self.extra_columns)

    def searches(self, *, group: Edges = None, token: Tokens = None) -> pd.DataFrame:
        """One row a search attempt, failed ones too. `token` is the cue.

        >>> outcomes = run.searches().outcome.value_counts()
        """
        with self.reading() as connection:
            return frames.searches(connection, self.row.model_id, self._attempts(group, token))

    def trajectory(
        self, search_id: Numbers = None, *, group: Edges = None, token: Tokens = None
    ) -> pd.DataFrame:
        """One row a search step.

        >>> steps = run.trajectory(search_id=0)[["step", "y", "similarity"]]
        """
        where = self._attempts(group, token) + among(SearchAttempt.search_id, search_id)
        with self.reading() as connection:
            return frames.trajectory(connection, self.row.model_id, where)

    def trials(
        self,
        condition: Names = "paired",
        *,
        repetition: Numbers = None,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a pair and repetition. `condition` is any of the run's designs, or None for all.

        >>> accuracy = run.trials().groupby("repetition").correct.mean()
        """
        chosen, own = PairFilter(self.id, pair_id, group, token, source), self.conditions
        with self.reading() as connection:
            conditions = trial_frames.choose_conditions(connection, own, self.as_cells(condition))
            return trial_frames.trials(connection, chosen, conditions, repetition)

    def similarities(
        self,
        layer: Numbers = None,
        repetition: Numbers = None,
        condition: Names = "paired",
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a trial and layer. `delta` is the change from the same design's `r = 1`.

        >>> float(run.similarities(layer=-1, repetition=1).delta.abs().max())
        0.0
        """
        chosen = PairFilter(self.id, pair_id, group, token, source)
        own, layers = self.conditions, self.layer_indexes(layer)
        with self.reading() as connection:
            conditions = trial_frames.choose_conditions(connection, own, self.as_cells(condition))
            return trial_frames.similarities(connection, chosen, conditions, repetition, layers)

    def measures(
        self,
        measure: Names = None,
        layer: Numbers = None,
        repetition: Numbers = None,
        condition: Names = "paired",
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a trial, layer and value. `measure` is a value's name, or that of its measure.

        >>> run.measures().columns.tolist()
        ['pair_id', 'repetition', 'layer', 'condition', 'measure', 'value']
        """
        chosen = PairFilter(self.id, pair_id, group, token, source)
        own, layers, values = self.conditions, self.layer_indexes(layer), self._values(measure)
        with self.reading() as connection:
            conditions = trial_frames.choose_conditions(connection, own, self.as_cells(condition))
            return trial_frames.measures(connection, chosen, conditions, repetition, layers, values)

    def probes(
        self,
        condition: Names = None,
        repetition: Numbers = None,
        layer: Numbers = None,
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row for each pair, repetition, cue, response and layer of the probing designs.

        `logprob` and `share` are the same at every layer. `lag` is blank unless the study is a
        list, and `distance` unless it is a walk.

        >>> by_lag = run.probes().groupby("lag").share.mean()
        """
        chosen = PairFilter(self.id, pair_id, group, token, source)
        layers = self.layer_indexes(layer)
        designs = {name: c.design for name, c in self.conditions.items() if c.design.probed}
        stored = self.config.probed_layers
        if designs and (missing := sorted(set(layers or ()) - set(stored))):
            raise MissingDataError(
                f"{self.name} has probes at layer {format_grid(stored)}, and not at "
                f"{format_grid(missing)}. Name the layers with probe_layers when you start a run."
            )
        repetitions = None if repetition is None else listed(repetition)  # read for each design
        with self.reading() as connection:
            wanted = trial_frames.known_conditions(
                connection, self.as_cells(condition), list(designs)
            )
            return trial_frames.probes(connection, chosen, designs, wanted, repetitions, layers)

    def designs(self) -> pd.DataFrame:
        """One row a condition. `left_out` holds the repetitions that are too long for the model.

        Each factor has a column, with the level of each cell.

        >>> run.designs().set_index("condition").study["unpaired"]
        '(x x2 y y2) × (r − 1)'
        """
        table = pd.DataFrame(
            {
                "condition": design.name,
                "study": design.study_text,
                "test": design.test_text,
                "lesion": design.lesion,
                "repetitions": format_grid(grid),
                "ablation": design.ablation if design.lesion else None,
                "left_out": format_grid(left_out),
                "compared": None if design.probed else " ".join(design.compared),
            }
            for design, grid, left_out in self.conditions.values()
        )
        cells = {name: own for each in self.config.cells.values() for name, own in each.items()}
        levels = pd.DataFrame.from_dict(cells, orient="index", dtype=object).convert_dtypes()
        return table.join(levels, on="condition") if cells else table

    def head_scores(self) -> pd.DataFrame:
        """One row an attention head, for a run with `head_scores` or a lesion.

        >>> highest = run.head_scores().nlargest(5, "induction")
        """
        row = models.HeadScore
        query = sa.select(row.block, row.head, row.induction, row.previous_token)
        query = query.filter_by(run_id=self.id).order_by(row.block, row.head)
        with self.reading() as connection:
            return frames.frame(connection, query)

    def lesions(self) -> pd.DataFrame:
        """One row for each head that a condition silences.

        >>> run.lesions().columns.tolist()
        ['condition', 'block', 'head']
        """
        heads = planning.lesioned_heads(self.store, self.id)
        rows = [row[:3] for name in self.conditions for row in heads if row.condition == name]
        table = pd.DataFrame(rows, columns=["condition", "block", "head"])
        return table.astype({"block": "int64", "head": "int64"})

    def interference(
        self,
        layer: Numbers = None,
        repetition: Numbers = None,
        *,
        pair_id: Numbers = None,
        group: Edges = None,
        token: Tokens = None,
        source: Names = None,
    ) -> pd.DataFrame:
        """One row a pair, repetition and layer.

        >>> by_layer = run.interference(repetition=1).groupby("layer").interference.median()
        """
        chosen = PairFilter(self.id, pair_id, group, token, source)
        layers = self.layer_indexes(layer)
        with self.reading() as connection:
            return frames.interference(connection, chosen, repetition, layers)

    def survey(self, *, x_id: Numbers = None, token: Tokens = None) -> pd.DataFrame:
        """One row for each two sampled tokens, at the run's layer.

        >>> run.survey().columns.tolist()
        ['x_id', 'y_id', 'similarity', 'interference']
        """
        row = models.SurveyPair
        where = [row.run_id == self.id, *among(row.x_id, x_id)]
        with self.reading() as connection:
            return frames.survey(
                connection, where + has_token(self.id, (row.x_id, row.y_id), token)
            )

    def range_sample(self) -> pd.DataFrame:
        """The random pairs whose similarity was sampled before the search.

        >>> low, high = run.range_sample().similarity.quantile([0.01, 0.99])
        """
        row = models.RangeSample
        query = sa.select(row.x_id, row.y_id, row.similarity).filter_by(run_id=self.id)
        with self.reading() as connection:
            return frames.frame(connection, query.order_by(row.x_id, row.y_id))

    def groups(self) -> pd.DataFrame:
        """One row a similarity group: pairs wanted and found, and why any are missing.

        >>> run.groups().columns.tolist()
        ['similarity_group', 'wanted', 'pairs', 'identical', 'attempts', 'shortfall', 'reason']
        """
        cue_count = len(self.token_ids())
        return coverage.groups(
            self.config, self.search_traits, self.pairs(), self.searches(), cue_count
        )

    def warnings(self) -> list[str]:
        """Shortfalls and other facts that a reader of the results should know.

        >>> all(isinstance(warning, str) for warning in run.warnings())
        True
        """
        config, groups, pairs = self.config, self.groups(), self.pairs()
        conditions, room, finished = self.conditions, self.room, self.status == "complete"
        heads = planning.lesioned_heads(self.store, self.id)
        notices = self.row.origin.get("notices", [])
        found = [
            *dict.fromkeys([*notices, *coverage.other_comparisons(config.designs)]),
            *coverage.repeated_shams(config, heads),
            *self.range_warnings(groups),
            *coverage.shortfalls(config, groups),
            *coverage.half_precision(
                config, planning.stage_result(self.store, self.id, "precision")
            ),
            *coverage.outside_groups(config, pairs),
            *coverage.borrowed_heads(heads),
            *coverage.attention_sink(config, self.sink),
        ]
        with self.reading() as connection:
            for condition in conditions.values():
                found += coverage.left_out(condition, room)
                if finished:
                    able = symbols.count_able(connection, self.id, condition.design)
                    found += coverage.pairs_without(condition.design, able, len(pairs))
            return found + coverage.failed_work(failures(connection, self.id))

    def notes(self) -> pd.DataFrame:
        """The notes on this run, oldest first.

        >>> run.notes().columns.tolist()
        ['created_at', 'author', 'text']
        """
        note = models.Note
        query = sa.select(note.created_at, note.author, note.text).filter_by(run_id=self.id)
        with self.reading() as connection:
            return frames.frame(connection, query.order_by(note.created_at))

    def questions(self) -> pd.DataFrame:
        """One row for each stored question, in the order asked, with who asked it and when.

        It is `declared` `before` if no trial of a condition that it reads was stored yet, and
        `after` otherwise.

        >>> run.questions().columns[:6].tolist()
        ['name', 'ask', 'test', 'declared', 'asked_by', 'asked_at']
        """
        return as_frame(self.stored_questions())

    @property
    def fills_from_vocabulary(self) -> bool:
        """Whether `?` and `a` to `h` are words of its vocabulary, and not any of the model's."""
        return items.fills_from_vocabulary(self.row.origin)

    @cached_property
    def filler_ids(self) -> Ints:
        """What `?` and `a` to `h` are drawn from."""
        return self.vocabulary_by_text if self.fills_from_vocabulary else self.token_ids("words")

    @cached_property
    def vocabulary_by_text(self) -> Ints:
        """Drawn from this order, one list of words gives every model the same ones."""
        ids = self.token_ids().tolist()
        return np.array(sorted(ids, key=self.token_text(ids).__getitem__), np.int64)

    def item_tokens(self) -> dict[int, tuple[int, ...]]:
        """The tokens of each item of several, by its id."""
        return dict(self._until_extended("items", lambda c: items.tokens_of_items(c, self.id)))

    @property
    def opening(self) -> tuple[int, ...]:
        """What every prompt starts with: BOS and any prefix, or a chat template."""
        return items.opening(self.row.origin, self.model.bos_id)

    @property
    def room(self) -> Room:
        return self._until_extended(
            "room", lambda c: items.room(c, self.id, current_config(c, self.id))
        )

    def _until_extended(self, name: str, read: Callable[[sa.Connection], Found]) -> Found:
        """Read something once for each config revision, since nothing else changes it."""
        with self.store.read() as connection:
            query = sa.select(Run.config_revision).filter_by(id=self.id)
            key = name, self._present(connection.scalar(query))
            if key not in self._kept:
                self._kept[key] = read(connection)
        return cast(Found, self._kept[key])

    @property
    def sink(self) -> dict[str, Any] | None:
        """The `layer` and the `ratio` of norms, if the first `x` is an attention sink."""
        (first,) = planning.wave_results(self.store, self.id, 0) or [None]
        sink = (first or {}).get("sink")
        return sink if sink and sink["ratio"] > coverage.SINK_RATIO else None

    def as_cells(self, condition: Names) -> Names:
        """The same conditions, with its cells in the place of each design that has factors."""
        cells = self.config.cells
        if condition is None or not cells:
            return condition
        return [cell for name in listed(condition) for cell in cells.get(name, [name])]

    def probed_trials(self, condition: str, pair_id: Numbers = None) -> pd.DataFrame:
        """The `pair_id` and `repetition` of each stored set of a probing design's cells."""
        design = self.conditions[condition].design
        with self.reading() as connection:
            return trial_frames.probed(connection, PairFilter(self.id, pair_id), design)

    def stored_questions(self) -> list[StoredQuestion]:
        with self.reading() as connection:
            return stored_questions(connection, self.id)

    def range_warnings(self, groups: pd.DataFrame) -> list[str]:
        advice = planning.stage_result(self.store, self.id, "calibrate").get("standardized_groups")
        return coverage.unreachable(
            self.config, self.search_traits, self.range_sample(), groups, advice
        )

    @interruptible
    def reading(self) -> Generator[sa.Connection, None, None]:
        """A snapshot in which the run still exists, so that no rows means no results."""
        with self.store.read() as connection:
            self._present(connection.scalar(sa.select(Run.id).filter_by(id=self.id)))
            yield connection

    def _present(self, found: Found | None) -> Found:
        if found is None:
            raise RunNotFoundError("The run has been deleted or replaced. Look it up again.")
        return found

    def _revisions(self) -> list[Any]:
        query = sa.select(ConfigRevision).filter_by(run_id=self.id)
        with self.reading() as connection:
            return list(connection.execute(query.order_by(ConfigRevision.revision)))

    def _values(self, measure: Names) -> list[str]:
        own = self.measure_values
        known = {name: entry.values for name, entry in MEASURES.items()}
        known |= {value: (value,) for values in (*known.values(), own) for value in values}
        names = own if measure is None else chosen_names(measure, tuple(known), "measure")
        return [value for name in names for value in known[name]]

    def layer_indexes(self, layer: Numbers) -> list[int] | None:
        if layer is None:
            return None
        return [resolve_layer(index, self.model.layers) for index in listed(layer)]

    def _attempts(self, group: Edges, token: Tokens) -> Clauses:
        return [
            SearchAttempt.run_id == self.id,
            *in_groups(SearchAttempt.similarity_group, group),
            *has_token(self.id, [SearchAttempt.x_id], token),
        ]
