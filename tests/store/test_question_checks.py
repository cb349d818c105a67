"""A question is checked on its own, and against a run, before any result exists."""

import dataclasses

import pytest

from nmph_db import InputError, Question
from nmph_db.config import ResolvedConfig
from nmph_db.config.conditions import Conditions
from nmph_db.config.question import parse_questions
from nmph_db.config.question_scope import check_question, conditions_read, named_layers

CONFIG = ResolvedConfig.create(
    model="m",
    layer=2,
    repetitions="1-5,20",
    designs="spaced",
    lesion="0.1",
    shams=2,
    measures="drift,prediction",
)
CHANGE = {"test": "change"}


@pytest.fixture
def check(finished):
    model = dataclasses.replace(finished.model, layers=12, max_positions=64)
    return lambda config=CONFIG, **keys: check_question(
        Question(name="q", **keys), config, model, ["rating", "supplied_similarity"]
    )


@pytest.mark.parametrize(
    ("given", "meant"), [("2-4,9", (2, 3, 4, 9)), (1, (1,)), ("1", (1,)), ([5, "2"], (2, 5))]
)
def test_repetitions_are_those_named(given, meant):
    question = Question(name="q", baseline="novel", value="correct", repetitions=given)
    assert question.repetitions == meant
    assert Question(**question.model_dump(mode="json")) == question


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({}, "baseline"),
        ({"basline": "novel"}, "'baseline'"),
        ({"self": 1}, "'self'"),
        ({"baseline": "paired"}, "'paired'"),
        ({"test": "regres"}, "'regress'"),
        ({"test": "regress"}, "predictor"),
        ({"predictor": "rating"}, "regress"),
        *(
            (CHANGE | {key: value}, key)
            for key, values in {
                "baseline": ["novel"],
                "adjust": [False],
                "layer": ["all", [1, 2], 1.5, True, "101%"],
                "repetitions": [[], 0, "5-2", 1],
                "smallest": [0, -1, float("inf"), float("nan"), True],
                "ask": [" ", "a\0"],
                "expect": ["less"],
                "name": ["", "a\nb"],
            }.items()
            for value in values
        ),
        (CHANGE | {"phase": "encoding", "repetitions": 2}, "phase"),
    ],
)
def test_a_faulty_question_names_its_fault(keys, named):
    with pytest.raises(InputError, match=named):
        Question(**{"name": "q", **keys})


def test_a_name_means_one_question():
    one = {"name": "q", **CHANGE}
    assert parse_questions([one, Question(**one)]) == (Question(**one),)
    with pytest.raises(InputError, match="'q'"):
        parse_questions([one, one | {"value": "correct"}])


@pytest.mark.parametrize(
    "keys",
    [
        {"condition": "lesioned", "baseline": "shams", "value": "accuracy", "repetitions": 1},
        {"baseline": "spaced", "value": "x_drift", "layer": "late", "repetitions": "2-5"},
        {"test": "regress", "predictor": "Rating", "value": "target_rank"},
        {"test": "regress", "predictor": "similarity", "value": "prediction_overlap", "layer": -1},
        {"test": "regress", "predictor": "initial_similarity", "repetitions": 20},
    ],
)
def test_what_the_run_has_is_accepted(check, keys):
    assert check(**keys) is None


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"condition": "spacd", "baseline": "paired"}, "mean 'spaced'"),
        ({"baseline": "shamz"}, "mean 'sham'"),
        ({"condition": "sham", "baseline": "shams"}, "'sham'"),
        (
            {"baseline": "shams", "config": ResolvedConfig(model="m", layer=1, repetitions=2)},
            "no condition 'shams'",
        ),
        ({"baseline": "spaced", "repetitions": "5,20"}, "20.*1-5"),  # too long for the model
        ({"test": "regress", "predictor": "ratng"}, "mean 'rating'"),
        (CHANGE | {"value": "corect"}, "mean 'correct'"),
        (CHANGE | {"value": "x_norm"}, "measure norm"),
        (CHANGE | {"value": "prediction_overlap", "layer": 3}, "last layer"),
        (CHANGE | {"layer": 13}, "0 to 12"),
        (CHANGE | {"config": ResolvedConfig(model="m", layer=1, repetitions=1)}, "repetition"),
    ],
)
def test_what_the_run_lacks_is_refused(check, keys, named):
    with pytest.raises(InputError, match=named):
        check(**keys)


def test_what_a_question_reads():
    question = Question(name="q", condition="lesioned", baseline="shams")
    assert conditions_read(question, CONFIG) == {"lesioned", "sham", "sham2"}
    own = ResolvedConfig(**dict(CONFIG) | {"designs": {"name": "shams", "study": "x a"}})
    assert Conditions(own).members("shams") == ["shams"]
    by_phase = Question(name="q", condition="spaced", phase="encoding", **CHANGE)
    assert conditions_read(by_phase, CONFIG) == {"spaced", "paired"}
    layers = {"-1": (12,), "mid": (6, 7), "mid+1": (7,), "early": (1, 2), "25%": (3,)}
    found = {
        name: named_layers(Question(name="q", layer=name, **CHANGE).layer, 12) for name in layers
    }
    assert found == layers
