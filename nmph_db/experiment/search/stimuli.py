"""What a search may choose from, and how its attempts and pairs are numbered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nmph_db import draws
from nmph_db.config import Groups, RunConfig
from nmph_db.records import Ints, Pair, Step


@dataclass(frozen=True)
class Stimuli:
    """`taken` lists, by cue, the targets of the balanced pairs that the run already has."""

    config: RunConfig
    eligible: Ints
    taken: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @cached_property
    def groups(self) -> Groups:
        return self.config.similarity_groups

    @cached_property
    def cues(self) -> Ints:
        """The run's one permutation. An attempt's `search_id` is its cue's place in it."""
        return draws.shuffled(self.eligible, self.config.seed, "cues")

    def cue(self, search_id: int) -> int:
        return int(self.cues[search_id])

    def lands(self, group: int, similarity: float) -> bool:
        return self.groups.index_of(similarity) == group

    def barred(self, x: int) -> list[int]:
        return [*self.taken.get(x, ()), *([x] if self.config.distinct else [])]

    def targets(self, x: int) -> Ints:
        return self.eligible[~np.isin(self.eligible, self.barred(x))]

    def loss(self, group: int, similarity: float) -> float:
        return (self.groups.midpoint(group) - similarity) ** 2

    def pair(self, group: int, slot: int, x: int, step: Step, source: str = "searched") -> Pair:
        """A group's pair number `slot`, whose id does not depend on the other groups' progress."""
        pair_id = slot * len(self.groups) + group
        edge = self.groups.edges[group]
        return Pair(pair_id, x, step.y_id, edge, step.similarity, source, step.search_id)
