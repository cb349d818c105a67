"""Items of several tokens against items of one, and a search with a prefix against one without."""

from itertools import islice

import numpy as np

from benchmarks import harness, timed_search
from benchmarks.baselines import load_both
from benchmarks.harness import race, row
from nmph_db.config import built_in_design
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment import draws
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.passes import passes
from nmph_db.experiment.prompts import Binding
from nmph_db.experiment.trials import run_trials
from nmph_db.runner.tasks import grouped

PAIRS = {"paired": 16, "novel": 8}
PREFIX_TOKENS = 50
SEARCH_TURNS = 4


def measure(bench):
    model, _, words = load_both(bench)
    for name, pairs in PAIRS.items():
        yield items_against_tokens(model, words, built_in_design(name), pairs)
    yield search_after_a_prefix(model, words)


def items_against_tokens(model, words, design, pairs):
    """Padding takes time, but does not count as tokens."""

    def bindings(longest):
        chance = np.random.default_rng(0)
        for pair_id in range(pairs):
            ids = {s: model.info.vocab_size + n for n, s in enumerate(sorted(design.symbols))}
            lengths = chance.integers(1, longest + 1, len(ids))
            items = {
                i: chance.choice(words, n).tolist()
                for i, n in zip(ids.values(), lengths, strict=True)
            }
            yield Binding(pair_id, ids, [model.info.bos_id], items=items)

    def tokens(bound):
        each = passes(model, [design], DEFAULT_GRID, bound)
        return sum(len(one.trials(binding)[0]) for one in each for binding in bound)

    def run(bound):
        """As in a run's tasks, pairs whose `x` and `y` are together equally long go together."""
        for _, alike in grouped(bound, lambda b: len(b.spell([b.tokens["x"], b.tokens["y"]]))):
            run_trials(model, Metric(), [design], alike, DEFAULT_GRID)

    long, short = list(bindings(4)), list(bindings(1))
    (ours, _), (theirs, _) = race(lambda: run(long), lambda: run(short), rounds=2)
    work = f"`{design.name}`, each token of items of 1 to 4 tokens, against items of one"
    return slowdown(work, ours / tokens(long), theirs / tokens(short), 1.2)


def search_after_a_prefix(model, words):
    """The two searches go other ways, so they are compared by the time of a step."""
    bos, stimuli = model.info.bos_id, timed_search.stimuli_for(model, words)

    def each_step(prefix):
        model.open_with([bos, *prefix])
        turns = list(islice(timed_search.turns(model, stimuli, harness.clock), SEARCH_TURNS))
        steps = sum(number > 0 for turn in turns for _, number, _ in turn["steps"])
        return sum(turn["seconds"] for turn in turns) / steps

    prefix = draws.sample(words, PREFIX_TOKENS, 0, "benchmark").tolist()
    laps = [(each_step(prefix), each_step([])) for _ in range(2)]
    work = f"a step of `gcg` after a prefix of {PREFIX_TOKENS} tokens, against none"
    return slowdown(work, *np.min(laps, axis=0), 1.3)


def slowdown(work, ours, baseline, target):
    times = (f"{seconds:.3g} s" for seconds in (ours, baseline))
    return row(work, *times, ours / baseline, target, at_most=True)
