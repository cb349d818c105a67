"""Vocabulary interference (sections A.3 and A.4), for a run's pairs and for the survey."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.passes import Span
from nmph_db.experiment.prompts import Binding
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.lm.tree import Tree
from nmph_db.records import Floats, InterferenceBatch, Ints, SurveyBatch


def measure_interference(
    model: LanguageModel,
    metric: Metric,
    bindings: Sequence[Binding],
    repetition: int,
    sample: Ints,
) -> InterferenceBatch:
    """Every layer's interference for each pair."""
    by_start = defaultdict(list)  # before any repetition, a cue's pairs share their pass
    for binding in bindings:
        x, y = binding.tokens["x"], binding.tokens["y"]
        by_start[model.start_id, *binding.spell([x, y] * (repetition - 1) + [x])].append(binding)
    alike = defaultdict(list)  # starts of one shape share a batch
    for start, own in by_start.items():
        alike[len(start), len(own)].append((start, own))
    cosines = torch.cat([_against_sample(model, metric, rows, sample) for rows in alike.values()])
    ordered = [binding for rows in alike.values() for _, own in rows for binding in own]
    medians = [
        np.median(values[:, sample != binding.tokens["y"]].astype(np.float64), axis=1)
        for binding, values in zip(ordered, finite_array(cosines), strict=True)
    ]
    return InterferenceBatch([b.pair_id for b in ordered], repetition, np.array(medians))


def _against_sample(
    model: LanguageModel,
    metric: Metric,
    rows: Sequence[tuple[Sequence[int], Sequence[Binding]]],
    sample: Ints,
) -> Tensor:
    """Target × layer × sampled token similarities. Each row is a start, with its pairs."""
    length, targets = map(len, rows[0])

    def tree_of(start: Sequence[int], bindings: Sequence[Binding], part: slice) -> Tree:
        tree = Tree(start)
        for tokens in [*(b.spell([b.tokens["y"]]) for b in bindings), *sample[part, None].tolist()]:
            branch = tree.grow(tree.fork(length), tokens)
            tree.states.append(Span(branch, length, branch.length).state(bindings[0].readout))
        return tree

    def compare(some: slice, part: slice) -> Tensor:
        trees = [tree_of(*row, part) for row in rows[some]]
        reading = model.read_trees(
            trees, model.all_layers, lambda layer, states: metric.between(layer, states, targets)
        )
        return torch.stack(reading.layers, 2).flatten(0, 1)

    def compare_rows(some: slice) -> Tensor:
        return torch.cat(model.in_batches(len(sample), len(rows[some]), partial(compare, some)), -1)

    return torch.cat(model.in_batches(len(rows), length + targets + len(sample), compare_rows))


def survey_cue(
    model: LanguageModel, metric: Metric, layer: int, x: int, sample: Ints
) -> SurveyBatch:
    """A cue's pairs with every sampled token, from one pass and its Gram matrix."""
    trunk = model.ids([(model.start_id, x)])
    tokens = model.ids([x, *sample])[None, :, None]
    forks = [1] + [2] * len(sample)

    def read(part: slice) -> Tensor:
        reading = model.read_branches(trunk, tokens[:, part], forks[part], [layer], metric.unit)
        return reading.layers[0][0]

    unit = torch.cat(model.in_batches(len(forks), 1, read))
    gram = finite_array((unit @ unit.T).clamp_(-1, 1))
    return SurveyBatch(x, sample, gram[0, 1:].copy(), _median_of_others(gram[1:, 1:]))


def _median_of_others(gram: Floats) -> Floats:
    """Each row's median without its diagonal entry."""
    np.fill_diagonal(gram, np.inf)
    others = len(gram) - 1
    middle = np.sort(gram, axis=1)[:, [(others - 1) // 2, others // 2]]
    return np.asarray(middle.astype(np.float64).mean(1))
