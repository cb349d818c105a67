"""Seeded error rates of a contrast of relations, where participants share words.

python -m tests.analysis.list_simulations [DRAWS]
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

from nmph_db import analysis
from nmph_db.analysis.snapshot import read_one
from nmph_db.config import ResolvedConfig
from tests.analysis.simulations import SimulatedRun, flat
from tests.analysis.synthetic import MODEL

PARTICIPANTS, SYMBOLS = 40, [f"w{number}" for number in range(1, 13)]
CUES, RESPONSES = np.r_[0:11, 1:12], np.r_[1:12, 0:11]
ASKED = {"condition": "serial:lag+1", "baseline": "serial:lag-1", "value": "logprob"}


class ListRun(SimulatedRun):
    config = ResolvedConfig.create(
        model="simulated", layer=MODEL.layers, repetitions="1-2", designs="serial"
    )

    def pairs(self):
        return self._pairs[:PARTICIPANTS]


def with_cells(words, values):
    """A snapshot that has read these cells, at both of its repetitions, and so needs no store."""
    run = read_one(ListRun(np.random.default_rng(0), "lists", flat))
    cells = pd.DataFrame({"cue": CUES, "response": RESPONSES, "lag": RESPONSES - CUES})
    cells = pd.DataFrame({"pair_id": range(PARTICIPANTS)}).merge(cells, "cross")
    cells = cells.assign(logprob=values.ravel(), share=0.0, similarity=0.0)
    cells = cells.merge(pd.DataFrame({"repetition": [1, 2]}), "cross")
    cells["trial"] = 2 * cells.pair_id + cells.repetition - 1
    run.cache |= {("cells", "serial", layer): cells for layer in (None, MODEL.layers)}
    run.symbol_texts = pd.DataFrame(words, columns=SYMBOLS)
    return run


def found(random, pool, effect):
    """Whether lag +1 differs from lag -1, with and without the allowance for words.

    Each draw has a new pool. The participant, the cue, the response and the cell add equal noise.
    A word's effects as a cue and as a response differ between the two lags.
    """
    words = np.argsort(random.random((PARTICIPANTS, pool)), axis=1)[:, :12]
    of_word = random.normal(size=(2, 2, pool))
    forward = (RESPONSES > CUES).astype(int)
    values = of_word[0, forward, words[:, CUES]] + of_word[1, forward, words[:, RESPONSES]]
    values += random.normal(size=values.shape) + random.normal(size=(PARTICIPANTS, 1))
    values += effect * forward
    ours = analysis.change(with_cells(words, values), by_group=False, **ASKED).p[0]
    plain = stats.ttest_rel(values[:, :11].mean(axis=1), values[:, 11:].mean(axis=1)).pvalue
    return ours < 0.05, plain < 0.05


def rates(pool, draws, effect=0.0):
    random = np.random.default_rng(0)
    return np.mean([found(random, pool, effect) for _ in range(draws)], axis=0)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for size in (50, 1638):
        false, plain = rates(size, count)
        print(f"{size:>5} words: false {false:.1%}; by a plain t-test {plain:.1%}", flush=True)
