"""Initial similarity, `S_1`, at the run's layer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nmph_db.experiment.metrics import Metric
from nmph_db.lm.gradient import token_gradients
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Floats, Ints


@dataclass(frozen=True)
class Scorer:
    model: LanguageModel
    metric: Metric
    layer: int

    def pairs(self, pairs: Sequence[Sequence[int]]) -> Floats:
        """The similarity of each `(x, y)`."""
        model = self.model
        prompts = model.ids([(model.start_id, x, y) for x, y in pairs])

        def score(part: slice) -> Tensor:
            reading = model.read_positions(
                prompts[part], (1, 2), [self.layer], self.metric.within_pairs
            )
            return reading.layers[0][:, 0]

        return finite_array(torch.cat(model.in_batches(len(pairs), 3, score)))

    def candidates(self, cues: Sequence[int], candidates: Ints) -> Floats:
        """Cue × candidate similarities, for a row of candidates to each cue."""
        model = self.model
        trunks = model.ids([(model.start_id, x) for x in cues])
        tokens = model.ids(candidates)

        def score(rows: slice, columns: slice) -> Tensor:
            # The cue is read as one more branch, straight after BOS.
            branches = torch.cat([trunks[rows, 1:], tokens[rows, columns]], 1)
            forks = [1] + [2] * (branches.shape[1] - 1)
            reading = model.read_branches(
                trunks[rows],
                branches[:, :, None],
                forks,
                [self.layer],
                lambda layer, states: self.metric.between(layer, states, 1),
            )
            return reading.layers[0][:, 0]

        def score_rows(rows: slice) -> Tensor:
            height = len(trunks[rows])
            parts = model.in_batches(tokens.shape[1], height, lambda columns: score(rows, columns))
            return torch.cat(parts, 1)

        return finite_array(torch.cat(model.in_batches(len(cues), tokens.shape[1] + 3, score_rows)))

    def gradients(self, pairs: Sequence[Sequence[int]]) -> tuple[Floats, Floats]:
        """Each pair's `S_1`, and for every token its gradient by `y`'s one-hot, minus `y`'s own."""
        model = self.model
        prompts = model.ids([(model.start_id, x, y) for x, y in pairs])

        def similarity(states: Tensor) -> Tensor:
            unit = self.metric.unit(self.layer, states[:, -2:])
            return (unit[:, 0] * unit[:, 1]).sum(-1)

        def differentiate(part: slice) -> Tensor:
            values, gradients = token_gradients(model, prompts[part], self.layer, similarity)
            own = gradients.gather(1, prompts[part, -1:])
            return torch.cat([values.clamp(-1, 1)[:, None], gradients - own], 1)

        # A plain pass holds one layer's states at a time, and this one holds them all.
        tokens_each = 3 * max(1, self.layer)
        both = finite_array(torch.cat(model.in_batches(len(pairs), tokens_each, differentiate)))
        return both[:, 0], both[:, 1:]

    def gradient(self, x: int, y: int) -> tuple[float, Floats]:
        """The same for one pair."""
        (similarity,), (gradient,) = self.gradients([(x, y)])
        return float(similarity), gradient
