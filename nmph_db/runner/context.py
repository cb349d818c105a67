"""What the tasks of one config revision share, read from the store once."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nmph_db.errors import StoreError
from nmph_db.experiment.stimuli import Stimuli
from nmph_db.records import Ints, Step
from nmph_db.store.access.connection import Store
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning

if TYPE_CHECKING:
    from nmph_db.experiment.metric import Metric
    from nmph_db.experiment.scoring import Scorer
    from nmph_db.lm.model import LanguageModel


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

    @cached_property
    def metric(self) -> Metric:
        from nmph_db.experiment.metric import Metric

        scales = planning.layer_scales(self.store, self.run_id)
        if self.config.metric == "standardized" and not scales:
            raise StoreError("The run's standardisation is missing. Run `nmph db check`.")
        return Metric(scales, self.model.device)

    @property
    def scorer(self) -> Scorer:
        from nmph_db.experiment.scoring import Scorer

        return Scorer(self.model, self.metric, self.config.layer_index)

    @cached_property
    def stimuli(self) -> Stimuli:
        taken = defaultdict(list)
        for _, x, y in planning.pairs(self.store, self.run_id, balanced=True):
            taken[x].append(y)
        return Stimuli(self.config, self.run.token_ids(), dict(taken))

    @cached_property
    def sample(self) -> Ints:
        return np.array(self.run.interference_sample_ids, np.int64)

    def group_counts(self) -> list[int]:
        """The pairs that the search has put in each group."""
        counts = self.run.pairs(source=("searched", "spillover"))["similarity_group"].value_counts()
        return [int(counts.get(edge, 0)) for edge in self.stimuli.groups.lower_edges]

    def steps(self, search_ids: list[int]) -> list[list[Step]]:
        """The stored steps of some attempts, in order of id."""
        table = self.run.trajectory(search_ids)[list(Step._fields)]
        rows: Any = table.astype(object).where(table.notna(), None).itertuples(index=False)
        by_attempt = defaultdict(list)
        for step in map(Step._make, rows):
            by_attempt[step.search_id].append(step)
        return list(by_attempt.values())
