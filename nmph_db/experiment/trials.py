"""Trials: the prediction, the similarity at every layer, and any measures."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from nmph_db.config import MEASURES, PAIRED, Design
from nmph_db.experiment.measures import Logits, States
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.passes import Pass, Trial, passes, tokens_each
from nmph_db.experiment.prompts import Binding
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.lm.tree import Tree
from nmph_db.records import Floats, TrialBatch

_NO_TOKEN = -1  # fills up a target that is shorter than others in its batch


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
        for one_pass in passes(model, designs, repetitions, bindings)
        for batch in _Trials(one_pass, metric, measures).run(bindings)
    ]


def initial_similarities(
    model: LanguageModel, metric: Metric, layer: int, bindings: Sequence[Binding]
) -> Floats:
    trees = [Pass(model, [PAIRED], [1]).trials(binding)[0] for binding in bindings]
    parts = model.in_batches(
        len(trees),
        tokens_each(trees),
        lambda rows: model.read_trees(trees[rows], [layer], metric.within_pairs).layers[0][:, 0],
    )
    return finite_array(torch.cat(parts))


class _Prepared(NamedTuple):
    binding: Binding
    tree: Tree
    trials: list[Trial]


class _Trials:
    def __init__(self, one_pass: Pass, metric: Metric, measures: Sequence[str]) -> None:
        self.one_pass, self.model, self.metric = one_pass, one_pass.model, metric
        self.designs, self.grid = one_pass.designs, list(one_pass.grid)
        self.of_states = [MEASURES[name] for name in measures if MEASURES[name].reads == "states"]
        self.of_logits = [MEASURES[name] for name in measures if MEASURES[name].reads == "logits"]

    def run(self, bindings: Sequence[Binding]) -> list[TrialBatch]:
        # Pairs of like length share a batch, which then needs little padding.
        pairs = sorted(map(self._prepared, bindings), key=lambda pair: len(pair.tree))
        parts = self.model.in_batches(
            len(pairs), tokens_each([p.tree for p in pairs]), lambda rows: self._read(pairs[rows])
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
                    [pair.binding.pair_id for pair in pairs],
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

    def _prepared(self, binding: Binding) -> _Prepared:
        """A trial wants any logits at `x` and `y` for its measures, and then its target's."""
        tree, trials = self.one_pass.trials(binding)
        for x, y, target, _ in trials:
            for_measures = [x.last, y.last] if self.of_logits else []
            tree.logits.append(for_measures + target.predicting)
        return _Prepared(binding, tree, trials)

    def _read(self, pairs: Sequence[_Prepared]) -> tuple[Tensor, Tensor]:
        model, first = self.model, None
        if self.of_states and self.grid[0] != 1:
            trees = [Pass(model, self.designs, [1]).trials(pair.binding)[0] for pair in pairs]
            first = model.read_trees(trees, model.all_layers).layers
        most = max(len(trial.tokens) for pair in pairs for trial in pair.trials)
        targets = [
            [[*trial.tokens, *[_NO_TOKEN] * (most - len(trial.tokens))] for trial in pair.trials]
            for pair in pairs
        ]
        layers, judged = model.read_trees(
            [pair.tree for pair in pairs],
            model.all_layers,
            partial(self._reduce, first),
            partial(self._judge, model.ids(targets)),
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
        values = _outcome(logits[:, :, -targets.shape[2] :], targets[:, part])
        for measure in self.of_logits:
            values += measure.function(Logits(logits[:, :, 0], logits[:, :, 1]))
        return torch.stack(values, -1)


def _outcome(logits: Tensor, targets: Tensor) -> list[Tensor]:
    """Whether each token of the target wins, the first winner, and the target's log-probability.

    The rank, which comes last, is that of the first token.
    """
    padding, first, start = targets == _NO_TOKEN, logits[:, :, 0], targets[:, :, :1]
    own = first.gather(-1, start)
    lower_id = torch.arange(logits.shape[-1], device=logits.device) < start
    ahead = (first > own) | ((first == own) & lower_id)  # as argmax breaks ties
    predicted = logits.argmax(-1)
    logprobs = logits.log_softmax(-1).gather(-1, targets.clamp_min(0)[..., None])[..., 0]
    correct = ((predicted == targets) | padding).all(-1)
    logprob = logprobs.masked_fill(padding, 0).sum(-1)
    return [value.float() for value in (correct, predicted[..., 0], logprob, ahead.sum(-1) + 1)]
