"""Trials: the prediction, the similarity at every layer, and any measures."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from nmph_db.config import MEASURES, Design
from nmph_db.experiment.measures import Logits, States
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.passes import Pass, passes
from nmph_db.experiment.prompts import Binding, tokens_of_tests
from nmph_db.lm.forward import keep_all
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import TrialBatch


def run_trials(
    model: LanguageModel,
    metric: Metric,
    designs: Sequence[Design],
    bindings: Sequence[Binding],
    repetitions: Sequence[int],
    measures: Sequence[str] = (),
) -> list[TrialBatch]:
    """`designs` must be able to share their passes."""
    return [
        batch
        for one_pass in passes(model, designs, repetitions)
        for batch in _Trials(one_pass, metric, measures).run(bindings)
    ]


class _Trials:
    def __init__(self, one_pass: Pass, metric: Metric, measures: Sequence[str]) -> None:
        self.one_pass, self.model, self.metric = one_pass, one_pass.model, metric
        self.designs, self.grid = one_pass.designs, list(one_pass.grid)
        self.of_states = [MEASURES[name] for name in measures if MEASURES[name].reads == "states"]
        self.of_logits = [MEASURES[name] for name in measures if MEASURES[name].reads == "logits"]

    def run(self, bindings: Sequence[Binding]) -> list[TrialBatch]:
        parts = self.model.in_batches(
            len(bindings), self.one_pass.tokens_each, lambda rows: self._read(bindings[rows])
        )
        # Axes: pair, design, repetition, value, and for states the layer.
        by_layer, judged = (finite_array(torch.cat(each)) for each in zip(*parts, strict=True))
        state_values = [value for measure in self.of_states for value in measure.values]
        logit_values = [value for measure in self.of_logits for value in measure.values]
        batches = []
        for index, design in enumerate(self.designs):
            similarity, *of_states = by_layer[:, index].transpose(2, 0, 1, 3)
            correct, predicted, logprob, rank, *of_logits = judged[:, index].transpose(2, 0, 1)
            measures = dict(zip(state_values, of_states, strict=True))
            measures |= {n: v[..., None] for n, v in zip(logit_values, of_logits, strict=True)}
            batches.append(
                TrialBatch(
                    design.name,
                    [binding.pair_id for binding in bindings],
                    self.grid,
                    correct.astype(bool),
                    predicted.astype("int64"),
                    logprob,
                    rank.astype("int64"),
                    similarity,
                    measures,
                )
            )
        return batches

    def _read(self, bindings: Sequence[Binding]) -> tuple[Tensor, Tensor]:
        model, first = self.model, None
        if self.of_states and self.grid[0] != 1:
            first = Pass(model, self.designs, [1]).read(bindings, model.all_layers, keep_all).layers
        last_tokens = [
            [tokens_of_tests(d, binding)[-1][-1] for d in self.designs] for binding in bindings
        ]
        targets = model.ids(last_tokens).repeat_interleave(len(self.grid), dim=1)
        layers, judged = self.one_pass.read(
            bindings,
            model.all_layers,
            partial(self._reduce, first),
            partial(self._judge, targets),
            predict_at_y=bool(self.of_logits),
        )
        assert judged is not None
        return torch.stack(layers, -1), judged.unflatten(1, (len(self.designs), -1))

    def _reduce(self, first: list[Tensor] | None, layer: int, states: Tensor) -> Tensor:
        """`first` holds the states at `r = 1` if this pass does not."""
        designs = len(self.designs)
        values = [self.metric.within_pairs(layer, states).unflatten(1, (designs, -1))]
        if self.of_states:
            now = states.unflatten(1, (designs, -1, 2))
            start = now[:, :, :1] if first is None else first[layer].unflatten(1, (designs, 1, 2))
            x, y = now.unbind(3)
            x_first, y_first = start.expand_as(now).unbind(3)
            given = States(x, y, x_first, y_first, partial(self.metric.similarity, layer))
            values += [value for measure in self.of_states for value in measure.function(given)]
        return torch.stack(values, -1)

    def _judge(self, targets: Tensor, part: slice, logits: Tensor) -> Tensor:
        """Ids and ranks are exact as float32, since no vocabulary has 2**24 tokens."""
        logits = logits.float()
        if not self.of_logits:
            return torch.stack(_outcome(logits, targets[:, part]), -1)
        given = Logits(logits[:, 0::2], logits[:, 1::2])
        values = _outcome(given.x, targets[:, part.start // 2 : part.stop // 2])
        values += [value for measure in self.of_logits for value in measure.function(given)]
        return torch.stack(values, -1)


def _outcome(logits: Tensor, targets: Tensor) -> list[Tensor]:
    """Whether the target wins, the winner, and the target's log-probability and rank."""
    target = targets[..., None]
    own = logits.gather(-1, target)
    lower_id = torch.arange(logits.shape[-1], device=logits.device) < target
    ahead = (logits > own) | ((logits == own) & lower_id)  # as argmax breaks ties
    predicted = logits.argmax(-1)
    logprob = logits.log_softmax(-1).gather(-1, target)[..., 0]
    return [
        value.float() for value in (predicted == targets, predicted, logprob, ahead.sum(-1) + 1)
    ]
