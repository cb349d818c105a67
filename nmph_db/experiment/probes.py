"""Probes: after one study, each item as a cue for every other."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmph_db.config import Design
from nmph_db.config.symbols import PROBED, split_symbols
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.passes import Pass, Span, passes, tokens_each
from nmph_db.experiment.prompts import Binding, lags
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Floats, ProbeBatch

# A response keeps at least this part of its probability, since rounding could leave it none.
LEAST_LEFT = 1e-12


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
        probed = sorted((ProbeTree(one_pass, b) for b in bindings), key=lambda each: len(each.tree))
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


class ProbeTree:
    """One pair's tree. It wants each cue's state and logits, and then those within responses."""

    def __init__(self, one_pass: Pass, binding: Binding) -> None:
        design = one_pass.designs[0]
        items = [binding.spell([binding.tokens[symbol]]) for symbol in design.probed]
        wording = split_symbols(design.cue)
        place = wording.index(PROBED)
        before = binding.spell(binding.tokens[symbol] for symbol in wording[:place])
        after = binding.spell(binding.tokens[symbol] for symbol in wording[place + 1 :])
        tree, ends = one_pass.study(binding)
        self.binding, self.tree, self.shape = binding, tree, (len(ends), len(items), len(items))
        cues = []
        for fork, ending in ends:
            studied = tree.grow(tree.fork(fork), ending + before)
            for tokens in items:
                branch = tree.grow(studied, tokens + after)
                item = Span(branch, studied.length, studied.length + len(tokens))
                tree.states.append(item.state(binding.readout))
                cues.append(Span(branch, studied.length, branch.length))
        tree.logits = [[cue.last] for cue in cues]
        # For each place, the tokens whose log-probabilities are kept.
        self.wanted = [[tokens[0] for tokens in items]] * len(cues)
        self._longer = _longer_items(items)
        continuing = {other for others in self._longer.values() for other in others}
        self._later: dict[tuple[int, int], slice] = {}  # the places of a cell's later tokens
        for number, cue in enumerate(cues):
            for response, tokens in enumerate(items):
                is_needed = response != number % len(items) or response in continuing
                if len(tokens) > 1 and is_needed:
                    branch = tree.grow(cue.branch, tokens[:-1])
                    within = Span(branch, cue.stop + 1, cue.stop + len(tokens)).predicting
                    first = len(self.wanted)
                    tree.logits += [[place] for place in within]
                    self.wanted += [[token] * len(items) for token in tokens[1:]]
                    self._later[number, response] = slice(first, len(self.wanted))
        self._lengths = list(map(len, items))

    def whole_responses(self, kept: Floats) -> Floats:
        """Repetition × cue × response, from the log-probabilities of `wanted`."""
        cells = kept[: len(self.tree.states)].astype(np.float64)
        of_later_tokens = kept[:, 0].astype(np.float64)
        for cell, places in self._later.items():
            cells[cell] += of_later_tokens[places].sum()
        for response, others in self._longer.items():
            shared = self._lengths[response] - 1
            for cue in range(len(cells)):
                goes_on = [of_later_tokens[self._later[cue, n]][shared:].sum() for n in others]
                left = -np.expm1(np.logaddexp.reduce(goes_on))
                cells[cue, response] += np.log(max(left, LEAST_LEFT))
        return cells.reshape(self.shape)


def _longer_items(items: Sequence[list[int]]) -> dict[int, list[int]]:
    """For each item that begins others, as `ant` does `antelope`, the places of those others.

    One that begins with another of them is left out, since its probability is part of that one's.
    """
    places = {tuple(tokens): place for place, tokens in enumerate(items)}
    longer: dict[tuple[int, ...], list[int]] = {}
    for tokens, place in places.items():
        starts = [tokens[:length] for length in range(1, len(tokens)) if tokens[:length] in places]
        if starts:
            longer.setdefault(starts[-1], []).append(place)
    return {n: longer[tuple(tokens)] for n, tokens in enumerate(items) if tuple(tokens) in longer}


def _read(
    model: LanguageModel,
    metric: Metric,
    layers: Sequence[int],
    probed: Sequence[ProbeTree],
    rows: slice,
) -> tuple[Floats, Floats]:
    batch = probed[rows]
    most, count = max(len(each.wanted) for each in batch), batch[0].shape[1]
    wanted = model.ids([p.wanted + p.wanted[-1:] * (most - len(p.wanted)) for p in batch])

    def compare(layer: int, states: Tensor) -> Tensor:
        unit: Tensor = metric.unit(layer, states).unflatten(1, (-1, count))
        return (unit @ unit.mT).clamp(-1, 1)

    def judge(part: slice, logits: Tensor) -> Tensor:
        # `log_softmax` would round a near certainty to 0, and what it leaves may be needed.
        logits = logits[:, :, 0].float()
        top, place = logits.max(-1, keepdim=True)
        others = (logits - top).exp_().scatter_(-1, place, 0).sum(-1, keepdim=True)
        return logits.gather(-1, wanted[:, part]) - top - others.log1p()

    similarities, kept = model.read_trees([each.tree for each in batch], layers, compare, judge)
    assert kept is not None
    logprob = [p.whole_responses(own) for p, own in zip(batch, finite_array(kept), strict=True)]
    return np.array(logprob), finite_array(torch.stack(similarities, -1))
