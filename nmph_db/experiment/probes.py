"""Probes: after one study, each item as a cue for every other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmph_db.config import Design
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.passes import Pass, Span, passes, tokens_each
from nmph_db.experiment.prompts import Binding, lags
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Floats, ProbeBatch


def run_probes(
    model: LanguageModel,
    metric: Metric,
    design: Design,
    bindings: Sequence[Binding],
    repetitions: Sequence[int],
    layers: Sequence[int],
) -> list[ProbeBatch]:
    batches, count = [], len(design.probed)
    for one_pass in passes(model, [design], repetitions, bindings):
        probed = sorted((_Probed(one_pass, b) for b in bindings), key=lambda each: len(each.tree))
        read = partial(_read, model, metric, layers, probed)
        parts = model.in_batches(len(probed), tokens_each([each.tree for each in probed]), read)
        logprob, similarity = (np.concatenate(part) for part in zip(*parts, strict=True))
        responses = np.where(np.eye(count, dtype=bool), -np.inf, logprob)
        share = np.exp(responses - np.logaddexp.reduce(responses, -1, keepdims=True))
        batches.append(
            ProbeBatch(
                design.name,
                [each.binding.pair_id for each in probed],
                list(one_pass.grid),
                list(design.probed),
                list(layers),
                np.array([[lags(design, p.binding, r) for r in one_pass.grid] for p in probed]),
                logprob,
                share,
                similarity,
            )
        )
    return batches


class _Probed:
    """One pair's tree. It wants each cue's state and logits, and then those within responses."""

    def __init__(self, one_pass: Pass, binding: Binding) -> None:
        items = [binding.spell([binding.tokens[s]]) for s in one_pass.designs[0].probed]
        tree, ends = one_pass.study(binding)
        self.binding, self.tree, self.shape = binding, tree, (len(ends), len(items), len(items))
        cues = []
        for fork, ending in ends:
            studied = tree.grow(tree.fork(fork), ending)
            for tokens in items:
                branch = tree.grow(studied, tokens)
                cues.append(Span(branch, studied.length, branch.length))
        tree.states = [cue.state(binding.readout) for cue in cues]
        tree.logits = [[cue.last] for cue in cues]
        # For each place, the tokens whose log-probabilities are kept.
        self.wanted = [[tokens[0] for tokens in items]] * len(cues)
        self._later_cells = []
        for number, cue in enumerate(cues):
            for response, tokens in enumerate(items):
                if len(tokens) > 1 and response != number % len(items):
                    branch = tree.grow(cue.branch, tokens[:-1])
                    within = Span(branch, cue.stop + 1, cue.stop + len(tokens)).predicting
                    tree.logits += [[place] for place in within]
                    self.wanted += [[token] * len(items) for token in tokens[1:]]
                    self._later_cells += [number * len(items) + response] * len(within)

    def whole_responses(self, kept: Floats) -> Floats:
        """Repetition × cue × response, from the log-probabilities of `wanted`."""
        cues = len(self.tree.states)
        cells = kept[:cues].astype(np.float64).ravel()
        np.add.at(cells, np.array(self._later_cells, int), kept[cues : len(self.wanted), 0])
        return cells.reshape(self.shape)


def _read(
    model: LanguageModel,
    metric: Metric,
    layers: Sequence[int],
    probed: Sequence[_Probed],
    rows: slice,
) -> tuple[Floats, Floats]:
    batch = probed[rows]
    most, count = max(len(each.wanted) for each in batch), batch[0].shape[1]
    wanted = model.ids([p.wanted + p.wanted[-1:] * (most - len(p.wanted)) for p in batch])

    def compare(layer: int, states: Tensor) -> Tensor:
        unit: Tensor = metric.unit(layer, states).unflatten(1, (-1, count))
        return (unit @ unit.mT).clamp(-1, 1)

    def judge(part: slice, logits: Tensor) -> Tensor:
        return logits[:, :, 0].float().log_softmax(-1).gather(-1, wanted[:, part])

    similarities, kept = model.read_trees([each.tree for each in batch], layers, compare, judge)
    assert kept is not None
    logprob = [p.whole_responses(own) for p, own in zip(batch, finite_array(kept), strict=True)]
    return np.array(logprob), finite_array(torch.stack(similarities, -1))
