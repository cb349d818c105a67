"""Five questions and no effect: python -m tests.analysis.question_simulations [DRAWS]."""

import sys

import numpy as np

from nmph_db import Question
from nmph_db.analysis.questions.answers import answered
from nmph_db.analysis.snapshot import read
from nmph_db.store.queries.questions import StoredQuestion
from tests.analysis.power_simulations import ControlledRun
from tests.analysis.simulations import flat

POSITIVE = ("supported", "contradicted", "found")
QUESTIONS = [
    Question(name="contrast", baseline="novel", expect="lower", smallest=0.05),
    Question(name="paired", test="change", repetitions="2-5"),
    Question(name="novel", test="change", condition="novel", expect="higher"),
    Question(name="slope", test="regress", predictor="initial_similarity"),
    Question(name="shape", test="u_shape", repetitions="10,20,30"),
]


class AskedRun(ControlledRun):
    """Its targets recur. Four questions were declared beforehand, and one was added."""

    def __init__(self, random, name):
        super().__init__(random, name, flat)
        target = self._pairs.pair_id % 40
        self._pairs["y"] = "target " + target.astype(str)
        rows = self._rows
        of_target = random.normal(0, 0.1, 80)[rows.pair_id % 40 + 40 * (rows.condition == "novel")]
        rows["similarity"] += of_target * (rows.repetition > 1)

    def stored_questions(self):
        declared = ["before"] * 4 + ["after"]
        return [StoredQuestion(*item, "", None) for item in zip(QUESTIONS, declared, strict=True)]


def any_positive(draws):
    random, found = np.random.default_rng(0), []
    for draw in range(draws):
        outcomes = [answer.outcome for (answer,) in answered(read(AskedRun(random, str(draw))))]
        assert len(outcomes) == 5 and "untested" not in outcomes
        found.append(not set(outcomes).isdisjoint(POSITIVE))
    return np.mean(found)


if __name__ == "__main__":
    print(f"any positive outcome: {any_positive(int(sys.argv[1]) if sys.argv[1:] else 1000):.1%}")
