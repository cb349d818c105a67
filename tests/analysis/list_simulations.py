"""Seeded error rates of a contrast of relations, where participants share words.

python -m tests.analysis.list_simulations [DRAWS]
"""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd

from nmph_db.analysis.core.estimates import Criteria, cell_means
from nmph_db.analysis.core.list_errors import PART, WORD, with_shared_words
from nmph_db.analysis.core.probed import Probed
from nmph_db.config import built_in_design

SERIAL, PARTICIPANTS = built_in_design("serial"), 40
SYMBOLS = np.array(SERIAL.probed)
CUES, RESPONSES = np.r_[0:11, 1:12], np.r_[1:12, 0:11]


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
    cells = {"cue": SYMBOLS[CUES], "response": SYMBOLS[RESPONSES], "lag": RESPONSES - CUES}
    stored = pd.DataFrame({name: np.tile(each, PARTICIPANTS) for name, each in cells.items()})
    stored = stored.assign(pair_id=stored.index // len(CUES), repetition=2)
    stored["logprob"] = (values + effect * forward).ravel()
    probed = Probed(SimpleNamespace(probes=lambda **_: stored), SERIAL, range(PARTICIPANTS), [2], 0)
    value, parts = (
        (read("lag+1", "logprob") - read("lag-1", "logprob"))[:, 0]
        for read in (probed.means, probed.parts)
    )
    cell = pd.Series(0, range(PARTICIPANTS))
    rows = {"x_word": cell.index, "y_word": cell.index}
    rows |= dict(zip(np.char.add(PART, SYMBOLS), parts.T, strict=True))
    rows |= dict(zip(np.char.add(WORD, SYMBOLS), words.T, strict=True))
    plain = cell_means(cell, pd.Series(value))
    both = pd.concat([with_shared_words(plain, cell, pd.DataFrame(rows)), plain], ignore_index=True)
    return (Criteria().tested(both, both.index.to_series())["p"] < 0.05).to_numpy()


def rates(pool, draws, effect=0.0):
    random = np.random.default_rng(0)
    return np.mean([found(random, pool, effect) for _ in range(draws)], axis=0)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for size in (50, 1638):
        false, plain = rates(size, count)
        print(f"{size:>5} words: false {false:.1%}; by a plain t-test {plain:.1%}", flush=True)
