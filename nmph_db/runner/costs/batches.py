"""The batches of prompts that the planner's tasks give a model to read.

Only their lengths matter here, so the model needs no weights and the tokens have no meaning.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nmph_db.config import MEASURES, METRICS, STRATEGIES, Design
from nmph_db.config.symbols import FILLER
from nmph_db.experiment import calibration, lesions
from nmph_db.experiment.passes import Pass, passes, tokens_each
from nmph_db.experiment.probes import ProbeTree
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.search.gcg import SEARCHES_IN_A_TURN, count_jobs
from nmph_db.lm.model import CPU_BATCH_TOKENS, LanguageModel
from nmph_db.lm.tree import Place, Tree
from nmph_db.records import PairTokens
from nmph_db.runner import tasks
from nmph_db.runner.costs.counts import ONCE, Counts, Lengths, Span, screens
from nmph_db.runner.costs.memory import PassShape
from nmph_db.runner.planning import plan
from nmph_db.runner.working.half_precision import SAMPLE_PAIRS
from nmph_db.store.queue.leases import NewTask

Trees = tuple[Tree, ...]
# In a row of targets for one cue, the cue itself is one more branch. See `tree_of`.
_CUE = (1, 1, 1)


class Batch(NamedTuple):
    """Prompts that a stage reads together so many `times`, and the passes that they take."""

    stage: str
    times: Span
    trees: Trees
    passes: list[PassShape]


@lru_cache(maxsize=256)
def tree_of(*branches: tuple[int, int, int]) -> Tree:
    """Each kind of branch is given as its fork, its tokens, and how many there are of it."""
    tree = Tree([0] * max(fork for fork, _, _ in branches))
    for fork, tokens, count in branches:
        for _ in range(count):
            branch = tree.grow(tree.fork(fork), [0] * tokens)
            tree.states.append([Place(branch, branch.length - 1)])
    return tree


def whole_prompts(length: int, count: int) -> Trees:
    return (tree_of((length, 0, 1)),) * count


class Workload:
    """`batches` has all that a run reads, in the order of its stages."""

    def __init__(self, counts: Counts, model: LanguageModel) -> None:
        self.batches: list[Batch] = []
        self._counts, self._config, self._model = counts, counts.config, model
        self._shapes: dict[Trees, list[PassShape]] = {}
        config, run = counts.config, counts.run
        self._uses_scales = METRICS[config.metric].traits.uses_scales
        model.open_with(run.origin["opening"])

        sink = whole_prompts(4, calibration.SINK_PAIRS)  # BOS x y x
        self._add("calibrate", ONCE, self._split(sink))
        self._add_tasks(plan.calibration_tasks(config, None, self._uses_scales))
        if config.searches:
            self._add_search()
        else:
            self._add_tasks(plan.scoring_tasks(counts.pairs, counts.items))
        self._add_tasks(plan.measuring_tasks(config, counts.lacking(), is_first=True))
        if counts.balanced.high:
            for task in plan.measuring_tasks(config, counts.lacking_of_one_pair(), is_first=False):
                times = counts.balanced
                if task.payload.get("repetition") == 1:  # a cue's balanced pairs share their pass
                    times = replace(times, likely=min(times.likely, config.interference_sample))
                self._add_tasks([task], times)

    def _add(self, stage: str, times: Span, batches: Iterable[Trees]) -> None:
        """The batches of one task, which reads the opening once if the model shares prefixes."""
        model = self._model
        if model.shares_prefixes and model.forward.past:
            self.batches.append(Batch(stage, times, (), [PassShape(1, len(model.forward.past), 0)]))
        for trees in batches:
            if trees not in self._shapes:
                self._shapes[trees] = pass_shapes(model, trees)
            self.batches.append(Batch(stage, times, trees, self._shapes[trees]))

    def _add_tasks(self, work: Iterable[NewTask], times: Span = ONCE) -> None:
        for task in map(tasks.task_of, work):
            match task:
                case tasks.Calibrate():
                    self._add(task.stage, times, self._calibration(self._uses_scales))
                case tasks.ScoreHeads():  # these prompts have no opening but BOS
                    length = 1 + 2 * lesions.SCORING_WORDS
                    sizes = _sizes(self._model, lesions.SCORING_PROMPTS, length)
                    shapes = [PassShape(rows, length, 0) for rows in sizes]
                    self.batches.append(Batch(task.stage, times, (), shapes))
                case tasks.ScorePairs():
                    self._add(task.stage, times, self._scores(task.pairs))
                case tasks.CheckPrecision():
                    self._add(task.stage, times, self._scores(self._counts.pairs[:SAMPLE_PAIRS]))
                case tasks.Trials():
                    self._add(task.stage, times, self._trials(task))
                case tasks.Interference():
                    self._add(task.stage, times, self._interference(task))
                case tasks.Survey():
                    self._add(task.stage, times, self._survey() * len(task.cues))
                case _:
                    raise NotImplementedError(f"the stage {task.stage} has no cost")

    def _add_search(self) -> None:
        """How long a search goes on depends on what it finds, so it has no tasks to count."""
        config, counts = self._config, self._counts
        if not self._uses_scales and len(counts.run.words) > 1:
            # It tries a standardised metric if some groups seem beyond reach.
            self._add("calibrate", Span(0, 0, 1), self._calibration(with_scales=True))
        if screens(config):
            cues = max(1, min(len(counts.pairs), CPU_BATCH_TOKENS // config.screen_batch))
            turn = list(self._candidates(cues, config.screen_batch))
            self._add("screen", counts.search_steps * (1 / cues), turn)
        else:
            groups = len(config.similarity_groups)
            sought = config.per_group * math.ceil(groups / count_jobs(groups))
            cues = min(SEARCHES_IN_A_TURN, sought)
            gradients = self._split(whole_prompts(3, cues))
            turn = [*self._candidates(cues, config.candidates), *gradients]
            self._add("search", counts.search_steps * (1 / cues), turn)

    def _split(self, trees: Sequence[Tree], tokens: int | None = None) -> list[Trees]:
        each = tokens or tokens_each(trees)
        return self._model.in_batches(len(trees), each, lambda rows: tuple(trees[rows]))

    def _calibration(self, with_scales: bool) -> Iterator[Trees]:
        config, words = self._config, len(self._counts.run.eligible)
        if with_scales:
            yield from self._split(whole_prompts(3, calibration.SCALE_PROMPTS))
        if config.searches:
            targets = min(calibration.RANGE_TARGETS, words - 1)
            if not config.distinct and STRATEGIES[config.strategy].traits.starts_at_cue:
                targets += 1
            yield from self._candidates(min(calibration.RANGE_CUES, words), targets)

    def _candidates(self, cues: int, targets: int) -> Iterator[Trees]:
        targets = min(targets, len(self._counts.run.eligible))
        for rows in _sizes(self._model, cues, targets + 3):
            for columns in _sizes(self._model, targets, rows):
                yield (tree_of(_CUE, (2, 1, columns)),) * rows

    def _survey(self) -> list[Trees]:
        """For one cue, which is read with the first part of the sample."""
        first, *rest = _sizes(self._model, 1 + self._config.interference_sample, 1)
        trees = [tree_of(_CUE, (2, 1, first - 1)), *(tree_of((2, 1, size)) for size in rest)]
        return [(tree,) for tree in trees]

    def _scores(self, pairs: Iterable[PairTokens]) -> list[Trees]:
        length = self._counts.length
        return self._split([tree_of((1 + length(x) + length(y), 0, 1)) for _, x, y in pairs])

    def _interference(self, task: tasks.Interference) -> Iterator[Trees]:
        length, sample = self._counts.length, self._config.interference_sample
        by_start = defaultdict(list)  # before any repetition, a cue's pairs share their pass
        for _, x, y in task.pairs:
            start = 1 + (length(x) + length(y)) * (task.repetition - 1) + length(x)
            by_start[start, x, y if task.repetition > 1 else None].append((start, length(y), 1))
        alike = defaultdict(list)
        for (start, _, _), targets in by_start.items():
            alike[start, len(targets)].append(targets)
        for (start, count), rows in alike.items():
            for part in self._model.in_batches(len(rows), start + count + sample, rows.__getitem__):
                for size in _sizes(self._model, sample, len(part)):
                    yield tuple(tree_of(*targets, (start, 1, size)) for targets in part)

    def _trials(self, task: tasks.Trials) -> Iterator[Trees]:
        model, counts = self._model, self._counts
        designs = tuple(counts.conditions[name].design for name in task.conditions)
        pairs = [counts.symbol_lengths(designs, pair_id) for pair_id in task.pair_ids]
        reads = {MEASURES[name].reads for name in task.measures}
        for one_pass in passes(model, designs, task.repetitions, list(map(_binding, set(pairs)))):
            grid = tuple(one_pass.grid)
            tree = {p: _trial_tree(model, designs, grid, p, "logits" in reads) for p in set(pairs)}
            pairs_by_size = sorted(pairs, key=lambda pair: len(tree[pair]))
            each = tokens_each(list(tree.values()))
            yield from self._split([tree[pair] for pair in pairs_by_size], each)
            if "states" in reads and grid[0] != 1:  # these measures compare with r = 1
                firsts = [_trial_tree(model, designs, (1,), pair) for pair in pairs_by_size]
                yield from self._split(firsts, each)


@lru_cache(maxsize=256)
def _trial_tree(
    model: LanguageModel,
    designs: tuple[Design, ...],
    grid: tuple[int, ...],
    lengths: Lengths,
    measures_logits: bool = False,
) -> Tree:
    """Pairs whose items are equally long share one."""
    one_pass = Pass(model, designs, grid)
    if designs[0].probed:
        return ProbeTree(one_pass, _binding(lengths)).tree
    tree, trials = one_pass.trials(_binding(lengths))
    for x, y, target, _ in trials:
        measured = [x.last, y.last] if measures_logits else []
        tree.logits.append(measured + target.predicting)
    return tree


def _binding(lengths: Lengths) -> Binding:
    """Each symbol has an item of its own, and `?` is always drawn as the same one."""
    ids = {symbol: number for number, (symbol, _) in enumerate(lengths)}
    items = {ids[symbol]: [ids[symbol]] * length for symbol, length in lengths}
    filler = ids.pop(FILLER)
    return Binding(0, ids, (), words=np.array([filler]), items=items)


def _sizes(model: LanguageModel, count: int, tokens: int) -> list[int]:
    """The batches into which so many rows of so many tokens are split."""
    return model.in_batches(count, tokens, lambda rows: rows.stop - rows.start)


def pass_shapes(model: LanguageModel, trees: Trees) -> list[PassShape]:
    """The passes of `model.read_trees`."""

    def shape(rows: int, length: int, longest_prompt: int, predictions: int) -> PassShape:
        recalls_opening = model.shares_prefixes and model.forward.is_stable(longest_prompt)
        opening = 0 if recalls_opening else len(model.forward.past)
        return PassShape(rows, opening + length, predictions)

    prompts = Counter(branch.length for tree in trees for branch in tree.prompts)
    predictions = max(len({place for places in t.logits for place in places}) for t in trees)
    if model.fits_one_pass(trees):
        length = max(t.trunk_length for t in trees) + max(len(t.tokens) for t in trees)
        return [shape(len(trees), length, max(prompts), predictions)]
    return [
        shape(rows, length, length, min(1, predictions))
        for length, count in prompts.items()
        for rows in _sizes(model, count, length)
    ]
