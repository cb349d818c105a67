"""Samples taken first: the metric's scales, the range of similarities, and any attention sink."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nmph_db import draws
from nmph_db.config import STRATEGIES, RunConfig
from nmph_db.experiment.scoring import Scorer
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Ints, LayerScale, RangeSample

SCALE_PROMPTS = 1024
RANGE_CUES = 64
RANGE_TARGETS = 32
SINK_PAIRS = 12
# A dimension that varies less than this, relative to its layer, holds only rounding noise.
NOISE_FLOOR = 1e-6


def scale_pairs(words: Ints, seed: int) -> Ints:
    return draws.with_replacement(words, 2 * SCALE_PROMPTS, seed, "scales").reshape(-1, 2)


def layer_scales(model: LanguageModel, words: Ints, seed: int) -> list[LayerScale]:
    """Each dimension's mean and deviation over both tokens of random `[BOS, x, y]` prompts."""
    prompts = model.ids(np.insert(scale_pairs(words, seed), 0, model.start_id, axis=1))

    def sums(layer: int, states: Tensor) -> Tensor:
        on_device = states.cpu() if states.is_mps else states  # MPS has no doubles
        exact = on_device.flatten(0, 1).double()
        return torch.stack([exact.sum(0), exact.square().sum(0)])

    batches = model.in_batches(
        len(prompts),
        3,
        lambda part: model.read_positions(prompts[part], (1, 2), model.all_layers, sums).layers,
    )
    totals = [torch.stack(parts).sum(0) for parts in zip(*batches, strict=True)]
    moments = finite_array(torch.cat(totals, 1)) / (2 * len(prompts))
    ends = np.cumsum([total.shape[1] for total in totals])  # layers may differ in width
    scales = []
    for layer, (mean, mean_square) in enumerate(np.split(moments, ends[:-1], axis=1)):
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        deviation[deviation <= NOISE_FLOOR * np.sqrt(mean_square.mean())] = np.inf
        scales.append(LayerScale(layer, *(v.astype("<f4").tobytes() for v in (mean, deviation))))
    return scales


def range_sample(scorer: Scorer, eligible: Ints, config: RunConfig) -> list[RangeSample]:
    """Random pairs, and each cue with itself where the search would try that."""
    cues = draws.sample(eligible, RANGE_CUES, config.seed, "range cues").tolist()
    with_itself = not config.distinct and STRATEGIES[config.strategy].traits.starts_at_cue
    rows = []
    for x in cues:
        others = draws.sample(eligible[eligible != x], RANGE_TARGETS, config.seed, "range", x)
        rows.append([x, *others.tolist()] if with_itself else others.tolist())
    similarities = scorer.candidates(cues, np.array(rows)).tolist()
    return [
        RangeSample(x, y, similarity)
        for x, targets, values in zip(cues, rows, similarities, strict=True)
        for y, similarity in zip(targets, values, strict=True)
    ]


def attention_sink(model: LanguageModel, pairs: Sequence[Sequence[int]]) -> dict[str, float]:
    """The `layer` where the first token's norm most exceeds its norm after `y`, and the `ratio`.

    The ratio is the median over pairs of tokens `x y`.
    """
    prompts = model.ids([(model.start_id, x, y, x) for x, y in pairs])

    def ratios(layer: int, states: Tensor) -> Tensor:
        norms: Tensor = states.norm(dim=-1)
        return norms[:, 0] / norms[:, 1].clamp_min(1e-12)

    def read(part: slice) -> Tensor:
        return torch.stack(model.read_positions(prompts[part], (1, 3), model.all_layers, ratios)[0])

    medians = np.median(finite_array(torch.cat(model.in_batches(len(pairs), 4, read), 1)), axis=1)
    return {"layer": int(medians.argmax()), "ratio": float(medians.max())}
