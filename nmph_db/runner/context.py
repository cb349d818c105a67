"""What the tasks of one config revision share, read from the store once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db.config import MEASURES, METRICS, STRATEGIES, RunConfig
from nmph_db.errors import ModelError, StoreError
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.search.stimuli import Stimuli
from nmph_db.experiment.search.strategy import StoredAttempt, Strategy
from nmph_db.records import HeadScore, Ints, RangeSample, Step
from nmph_db.run_prompts import blank_binding
from nmph_db.store.access.connection import Store
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning

if TYPE_CHECKING:
    from nmph_db.experiment.scoring import Scorer
    from nmph_db.lm.model import LanguageModel


def require_registered(name: str, config: RunConfig) -> None:
    """Refuse to compute a run that needs a strategy, metric or measure from another program."""
    wanted: list[tuple[Any, str]] = [(STRATEGIES, config.strategy), (METRICS, config.metric)]
    for registry, entry in [*wanted, *((MEASURES, measure) for measure in config.measures)]:
        if entry not in registry:
            raise ModelError(
                f"{name} uses the {registry.kind} {entry!r}, which is not built in. Import the "
                "module that registers it, and compute the run from that Python process."
            )


class RunContext:
    """Cached values are first read by tasks that come after the ones that store them."""

    # Set for each task, as another thread may have replaced the model since the last.
    model: LanguageModel

    def __init__(self, store: Store, run_id: int, revision: int) -> None:
        self.store = store
        self.run_id = run_id
        self.revision = revision
        self.run = RunView(store, run_id)
        history = self.run.config_history
        self.config = history[revision]
        self.previous_config = history[revision - 1] if revision else None
        self.conditions = self.config.conditions(self.run.room)
        self.opening = self.run.opening
        require_registered(self.run.name, self.config)

    @cached_property
    def metric(self) -> Metric:
        scales = planning.layer_scales(self.store, self.run_id)
        if self.run.metric_traits.uses_scales and not scales:
            raise StoreError("The run's standardisation is missing. Run `nmph db check`.")
        metric: Metric = METRICS[self.config.metric](scales, self.model.device)
        return metric

    @property
    def scorer(self) -> Scorer:
        from nmph_db.experiment.scoring import Scorer

        return Scorer(self.model, self.metric, self.config.layer)

    @cached_property
    def stimuli(self) -> Stimuli:
        taken = defaultdict(list)
        for _, x, y in planning.pairs(self.store, self.run_id, balanced=True):
            taken[x].append(y)
        return Stimuli(self.config, self.run.token_ids(), dict(taken))

    def strategy(self, job_tokens: int) -> Strategy:
        history = StoredSearch(self.run, self.config.similarity_groups.lower_edges)
        strategy: Strategy = STRATEGIES[self.config.strategy](self.stimuli, history, job_tokens)
        return strategy

    def bindings(self, pairs: Iterable[Sequence[int]]) -> list[Binding]:
        """For designs of `x` and `y` alone, from each pair's id, `x_id` and `y_id`."""
        return [replace(self.blank, pair_id=n, tokens={"x": x, "y": y}) for n, x, y in pairs]

    @cached_property
    def blank(self) -> Binding:
        return blank_binding(self.run)

    @cached_property
    def words(self) -> Ints:
        return self.run.token_ids("words")

    @cached_property
    def sample(self) -> Ints:
        return np.array(self.run.interference_sample_ids, np.int64)

    @cached_property
    def head_scores(self) -> list[HeadScore]:
        return planning.head_scores(self.store, self.run_id)


class StoredSearch:
    """A strategy's `History`, read from the store."""

    def __init__(self, run: RunView, lower_edges: Sequence[float]) -> None:
        self._run = run
        self._edges = lower_edges

    def pair_counts(self) -> list[int]:
        pairs = self._run.pairs(source=("searched", "spillover"))
        counts = pairs["similarity_group"].value_counts()
        return [int(counts.get(edge, 0)) for edge in self._edges]

    def attempts(self, group: int | None = None) -> list[StoredAttempt]:
        table = self._run.searches(group=None if group is None else self._edges[group])
        columns = table["search_id"], table["outcome"], table["pair_id"].notna()
        return list(map(StoredAttempt, *(column.tolist() for column in columns)))

    def steps(self, search_ids: Sequence[int]) -> list[list[Step]]:
        table = self._run.trajectory(search_ids)[list(Step._fields)]
        rows: Any = table.astype(object).where(table.notna(), None).itertuples(index=False)
        by_attempt = defaultdict(list)
        for step in map(Step._make, rows):
            by_attempt[step.search_id].append(step)
        return list(by_attempt.values())

    def range_sample(self) -> list[RangeSample]:
        return list(map(RangeSample._make, self._run.range_sample().itertuples(index=False)))
