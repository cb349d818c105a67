"""Seeded error rates of each kind of trend, where participants draw on one pool of words.

python -m tests.analysis.trend_simulations [DRAWS]
"""

import sys
import tempfile
from itertools import islice, product
from pathlib import Path

import numpy as np
import pandas as pd

import nmph_db
from nmph_db.analysis.questions.finding import observed, tested
from nmph_db.analysis.questions.trend import across_runs, trend_question
from nmph_db.analysis.snapshot import read
from tests import tiny

PARTICIPANTS, VALUE = 40, "target_logprob"
FACTORS = {"n": [1, 2, 4], "cue": {"same": "x", "other": "?"}}
STUDY = [{"items": ["$cue ?"], "times": "$n"}, {"items": ["x y"]}]
DESIGNS = [
    {"name": "cells", "factors": FACTORS, "study": STUDY},
    {"name": "of_w", "factors": FACTORS, "study": STUDY, "test": "w1 w2"},
]
KINDS = {
    "a factor": ("n", {"scale": "log2"}),
    "two labels": ("cue", {}),
    "two factors": (["n", "cue"], {"scale": "log2"}),
    "repetitions": ("repetition", {"condition": "cells"}),
    "repetitions, less a baseline": ("repetition", {"condition": "cells", "baseline": "paired"}),
    "a factor, tested on w1 w2": ("n", {"condition": "of_w"}),
    "runs": ({"first": 1, "second": 2, "third": 4}, {"condition": "cells"}),
}


def runs_on(db, model, pool):
    """Three runs with the same participants, whose scores the simulation then replaces."""
    words = Path(db.url).with_name(f"pool{pool}.txt")
    spellings = islice(product("bdfgk", "aeiou", "lmnr", "aeiou", "lmnr"), pool)
    words.write_text("\n".join(map("".join, spellings)))
    options = {"vocabulary": words, "as_words": True, "designs": DESIGNS, "repetitions": "1-4"}
    return read(
        db.run(model, name, participants=PARTICIPANTS, progress=False, **options)
        for name in KINDS["runs"][0]
    )


def without_effect(random, run):
    """In every trial, the two compared words and the participant each add noise of their own.

    So each word has a slope of its own, and only the mean over all possible words has none.
    """
    for name in run.conditions.with_trials:
        sides = run.symbol_texts[list(run.conditions.design(name).compared)]
        words = pd.factorize(sides.to_numpy().ravel())[0].reshape(-1, 2)
        of_word = random.normal(size=(2, words.max() + 1, len(run.grid)))
        noise = random.normal(size=(PARTICIPANTS, len(run.grid)))
        run.cache[name, VALUE, None] = of_word[0, words[:, 0]] + of_word[1, words[:, 1]] + noise


def rates(runs, draws, kinds=KINDS):
    random, found = np.random.default_rng(0), dict.fromkeys(kinds, 0)
    for _ in range(draws):
        for run in runs:
            without_effect(random, run)
        for kind in kinds:
            over, keys = KINDS[kind]
            question, numbers = trend_question(runs, over, keys | {"value": VALUE})
            if numbers:
                finding = across_runs(runs, question, numbers, 0.05)
            else:
                finding = tested(question, observed(runs[0], question, 0.05))
            assert finding.n >= PARTICIPANTS - 3 and not finding.untested
            found[kind] += finding.estimate.p < 0.05
    return {kind: count / draws for kind, count in found.items()}


if __name__ == "__main__":
    for size in (50, 1638):
        with tempfile.TemporaryDirectory() as folder:
            store = nmph_db.connect(Path(folder, "store.db"))
            own = runs_on(store, tiny.make_model(Path(folder, "model")), size)
            for name, rate in rates(own, int(sys.argv[1]) if sys.argv[1:] else 1000).items():
                print(f"{size:>5} words, over {name}: {rate:.1%}", flush=True)
