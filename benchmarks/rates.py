"""Each stage beside batched plain Transformers, and as a share of the best float32 product.

The three models are loaded one after another, since a GPU may have room for only one.
"""

import math

import numpy as np

from benchmarks import arithmetic
from benchmarks.baselines import Plain
from benchmarks.harness import figure, race, row
from nmph_db.config import PAIRED
from nmph_db.config.grid import DEFAULT_GRID
from nmph_db.experiment import draws
from nmph_db.experiment.interference import measure_interference
from nmph_db.experiment.metrics import Metric
from nmph_db.experiment.scoring import Scorer
from nmph_db.experiment.search.gcg import Candidates
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import choose_device, load_network, with_fast_paths
from nmph_db.lm.model import is_out_of_memory, release_memory
from nmph_db.lm.source import locate
from nmph_db.runner.planning.plan import TASK_TOKENS
from tests.compute.plain import casts_of, trials_of

SEARCHES, CANDIDATES, MIDPOINT = 6, 256, 0.5
SAMPLE = 1000
MOST_REPETITIONS = 20_000


def measure(bench):
    identity, device = identify(locate(bench.model)), choose_device(bench.device)
    info, stages = identity.info, stages_of(identity.info, identity.word_ids())
    network = load_network(info, "bfloat16", device)
    in_half = [timed_if_it_fits(stage, Plain(network, info.bos_id)) for stage in stages]
    del network
    release_memory()
    network = load_network(info, "float32", device, "full")
    in_full = [timed_if_it_fits(stage, Plain(network, info.bos_id)) for stage in stages]
    model = with_fast_paths(network, info)
    best = arithmetic.best_rate(device)
    for stage, full, half in zip(stages, in_full, in_half, strict=True):
        ((seconds, found),) = race(lambda stage=stage: stage.ours(model), rounds=stage.rounds)
        if full:
            np.testing.assert_allclose(found, full[1], atol=1e-3, rtol=0, err_msg=stage.name)
        for dtype, lap in (("float32", full), ("bfloat16", half)):
            theirs = (f"{lap[0]:.3g} s", f"{lap[0] / seconds:.3g}×") if lap else ("out of memory",)
            yield figure(f"{stage.name}, against {dtype}", f"{seconds:.3g} s", *theirs)
        rate = stage.operations(model) / seconds
        rates = (f"{value / 1e9:,.0f} GFLOP/s" for value in (rate, best))
        yield row(f"{stage.name}, arithmetic", *rates, 100 * rate / best, 80, "%")
    del network
    model.release()


def timed_if_it_fits(stage, plain):
    try:
        return race(lambda: stage.plain(plain), rounds=stage.rounds)[0]
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
    release_memory()
    return None


def stages_of(info, words):
    """Each but the last is one task's worth."""
    count = TASK_TOKENS // PAIRED.length(max(DEFAULT_GRID))
    tokens = draws.with_replacement(words, 2 * count, 0, "benchmark").reshape(-1, 2).tolist()
    most = min(MOST_REPETITIONS, ((info.max_positions or math.inf) - 1) // 2)
    sample = draws.sample(words, SAMPLE, 0, "benchmark")
    return [
        SearchTurn([x for x, _ in tokens[:SEARCHES]], words),
        Trials(f"trials of {count} pairs", tokens, DEFAULT_GRID, rounds=2),
        Interference(tokens[: TASK_TOKENS // SAMPLE], sample),
        Trials(f"one pair at `r` = {most:,}", tokens[:1], [1, most], rounds=1),
    ]


def numbered(tokens):
    return [[index, *pair] for index, pair in enumerate(tokens)]


class SearchTurn:
    """Gives the similarity that each search reaches with its first step."""

    rounds = 3

    def __init__(self, cues, words):
        self.name, self.cues, self.words = f"a `gcg` step of {len(cues)} groups", cues, words

    def ours(self, model):
        scorer = Scorer(model, Metric(), model.info.layers)
        similarities, gradients = scorer.gradients([(x, x) for x in self.cues])
        slopes = (similarities[:, None] - MIDPOINT) * gradients[:, self.words]
        tokens = [Candidates(self.words, own).steepest(CANDIDATES).tokens for own in slopes]
        scores = scorer.candidates(self.cues, np.stack(tokens))
        return scores[range(len(scores)), np.abs(scores - MIDPOINT).argmin(1)]

    def plain(self, plain):
        return plain.gcg_steps(self.cues, [MIDPOINT] * len(self.cues), self.words)[1]

    def operations(self, model):
        """The candidates, three tokens there and one back, and the slope towards each token."""
        return len(self.cues) * arithmetic.operations(model, CANDIDATES + 4, predictions=1)


class Trials:
    def __init__(self, name, tokens, grid, rounds):
        self.name, self.tokens, self.grid, self.rounds = name, tokens, list(grid), rounds

    def ours(self, model):
        batches = trials_of(model, numbered(self.tokens), self.grid)
        return np.concatenate([batch.similarity for batch in batches], 1)

    def plain(self, plain):
        return plain.trials(self.tokens, self.grid)

    def operations(self, model):
        return len(self.tokens) * arithmetic.of_trials(model, self.grid)


class Interference:
    rounds = 2

    def __init__(self, tokens, sample):
        self.name, self.tokens, self.sample = f"interference of {len(tokens)} pairs", tokens, sample

    def ours(self, model):
        bindings = casts_of(model, numbered(self.tokens))
        batch = measure_interference(model, Metric(), bindings, 1, self.sample)
        return batch.interference[np.argsort(batch.pair_ids)]

    def plain(self, plain):
        return np.array([plain.interference(*pair, self.sample.tolist()) for pair in self.tokens])

    def operations(self, model):
        return len(self.tokens) * arithmetic.operations(model, len(self.sample) + 3)
