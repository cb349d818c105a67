"""Vocabulary interference (sections A.3 and A.4), for a run's pairs and for the survey."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nmph_db.config import PAIRED
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.prompts import Binding, prompts
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Floats, InterferenceBatch, Ints, PairTokens, SurveyBatch


def measure_interference(
    model: LanguageModel,
    metric: Metric,
    pairs: Sequence[PairTokens],
    repetition: int,
    sample: Ints,
) -> InterferenceBatch:
    """Every layer's interference for each pair."""
    by_prefix = defaultdict(list)  # before any repetition, a cue's pairs share their pass
    for pair_id, x, y in pairs:
        (prompt,) = prompts(
            PAIRED, Binding(pair_id, {"x": x, "y": y}, model.info.bos_id), repetition
        )
        by_prefix[tuple(prompt[:-1])].append((pair_id, y))
    cosines = torch.cat(
        [
            _against_sample(model, metric, prefix, [y for _, y in members], sample)
            for prefix, members in by_prefix.items()
        ]
    )
    ordered = [member for members in by_prefix.values() for member in members]
    medians = [
        np.median(values[:, sample != y].astype(np.float64), axis=1)
        for (_, y), values in zip(ordered, finite_array(cosines), strict=True)
    ]
    return InterferenceBatch([pair_id for pair_id, _ in ordered], repetition, np.array(medians))


def _against_sample(
    model: LanguageModel, metric: Metric, prefix: Sequence[int], targets: list[int], sample: Ints
) -> Tensor:
    """Target × layer × sampled token similarities, each token put after `prefix`."""
    trunk = model.ids([prefix])

    def compare(part: slice) -> Tensor:
        branches = model.ids([*targets, *sample[part]])
        reading = model.read_branches(
            trunk,
            branches[None, :, None],
            [len(prefix)] * len(branches),
            model.all_layers,
            lambda layer, states: metric.between(layer, states[0], len(targets)),
        )
        return torch.stack(reading.layers, 1)

    return torch.cat(model.in_batches(len(sample), 1, compare), -1)


def survey_cue(
    model: LanguageModel, metric: Metric, layer: int, x: int, sample: Ints
) -> SurveyBatch:
    """A cue's pairs with every sampled token, from one pass and its Gram matrix."""
    trunk = model.ids([(model.info.bos_id, x)])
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
