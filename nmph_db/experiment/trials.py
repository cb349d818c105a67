"""Trials: one pass over a pair's longest prompt gives every repetition and layer."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from nmph_db.config.grid import prompt_length
from nmph_db.experiment.metric import Metric
from nmph_db.experiment.prompts import lead_in
from nmph_db.lm.model import LanguageModel, finite_array
from nmph_db.records import Condition, TrialBatch

# Logits are a row of the whole vocabulary each, so they bound a batch as its tokens do.
PREDICTIONS_PER_PASS = 256
TOKENS_PER_PREDICTION = 4


def run_trials(
    model: LanguageModel,
    metric: Metric,
    pairs: Sequence[Sequence[int]],
    repetitions: Sequence[int],
    condition: Condition = "paired",
) -> list[TrialBatch]:
    """Each pair is `pair_id, x, y`, followed for a control by its context's `u, v`."""
    batches = []
    for members in model.passes_for([prompt_length(r, condition) for r in repetitions]):
        for start in range(0, len(members), PREDICTIONS_PER_PASS):
            grid = [repetitions[index] for index in members[start : start + PREDICTIONS_PER_PASS]]
            cost = max(prompt_length(max(grid), condition), TOKENS_PER_PREDICTION * len(grid))
            one_pass = partial(_one_pass, model, metric, pairs, grid, condition)
            parts = zip(*model.in_batches(len(pairs), cost, one_pass), strict=True)
            outcomes = [finite_array(torch.cat(part)) for part in parts]
            batches.append(TrialBatch(condition, [pair[0] for pair in pairs], grid, *outcomes))
    return batches


def _one_pass(
    model: LanguageModel,
    metric: Metric,
    pairs: Sequence[Sequence[int]],
    grid: Sequence[int],
    condition: Condition,
    part: slice,
) -> tuple[Tensor, ...]:
    chosen = [pair[1:] for pair in pairs[part]]
    leads = model.ids([lead_in(model.info.bos_id, t, max(grid), condition) for t in chosen])
    endings = model.ids([tokens[:2] for tokens in chosen])
    cue_positions = [prompt_length(r, condition) - 2 for r in grid]
    layers, reduce = model.all_layers, metric.within_pairs
    if condition == "paired":
        positions = [cue + offset for cue in cue_positions for offset in (0, 1)]
        prompts = torch.cat([leads, endings], 1)
        similarities, logits = model.read_positions(
            prompts, positions, layers, reduce, cue_positions
        )
    else:
        branches = endings[:, None].expand(-1, len(grid), -1)
        similarities, logits = model.read_branches(
            leads, branches, cue_positions, layers, reduce, logits_at=range(0, 2 * len(grid), 2)
        )
    assert logits is not None
    return (*_judge(logits.float(), endings[:, 1]), torch.stack(similarities, -1))


def _judge(logits: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    """Whether the target wins, the winner, and the target's log-probability and rank."""
    target = targets[:, None, None].expand(-1, logits.shape[1], 1)
    own = logits.gather(-1, target)
    lower_id = torch.arange(logits.shape[-1], device=logits.device) < target[:, :1]
    ahead = (logits > own) | ((logits == own) & lower_id)  # as argmax breaks ties
    predicted = logits.argmax(-1)
    logprob = logits.log_softmax(-1).gather(-1, target)[..., 0]
    return predicted == target[..., 0], predicted, logprob, ahead.sum(-1) + 1
