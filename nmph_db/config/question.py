"""`Question`: what a user wants to know of a run, and the one test that answers it, as data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nmph_db.config.faults import cause_of, not_boolean, sentence, shown
from nmph_db.config.grid import parse_repetitions
from nmph_db.config.labels import check_label, check_note
from nmph_db.config.layers import BANDS
from nmph_db.config.limits import MAX_QUESTIONS
from nmph_db.errors import InputError, did_you_mean

Test = Literal["contrast", "change", "regress", "u_shape", "trend"]
Phase = Literal["encoding", "consolidation", "forgetting"]
Direction = Literal["lower", "higher"]
Scale = Literal["linear", "log2"]
_CHOICES = {
    "scale": get_args(Scale),
    "test": get_args(Test),
    "phase": get_args(Phase),
    "expect": get_args(Direction),
}
# The keys that only some tests take.
_OF_TESTS = {
    "baseline": ("contrast", "trend"),
    "predictor": ("regress",),
    "adjust": ("regress",),
    "over": ("trend",),
    "scale": ("trend",),
}
INITIAL_SIMILARITY = "initial_similarity"
DEPTH = re.compile(r"([0-9]{1,2}(\.[0-9]{1,6})?|100)%")

# Each factor with its levels, in a form that can be hashed and keeps its order when stored.
At = tuple[tuple[str, tuple[int | str, ...]], ...]


def read_at(value: object) -> At:
    """From a mapping of factors to one level or several, or from its own stored form."""
    try:
        given = dict(value or {})  # type: ignore[call-overload]
        listed = {k: tuple(v) if isinstance(v, list | tuple) else (v,) for k, v in given.items()}
    except (TypeError, ValueError):
        listed = {"": ()}
    if not all(own and all(type(level) in (int, str) for level in own) for own in listed.values()):
        raise InputError(f'{shown(value)} is not factors with levels, as in {{ cue = "same" }}')
    return tuple(sorted(listed.items()))


class Question(BaseModel):
    """One thing to find out. It gives one estimate, and is never edited once it is stored.

    - `name` tells it from the run's other questions, and `ask` puts it in your own words.
    - `test` is `contrast` (`condition` minus `baseline`, pair by pair), `change` (the mean against
      0), `regress` (the slope on `predictor`), `u_shape`, or `trend` (each pair's slope `over`
      a factor or `repetition`, or the interaction of two; less that of any `baseline`).
    - `scale` is `linear`, or `log2` for a trend for each doubling.
    - `at` keeps some levels of a design's factors, as in `{"cue": "same", "n": [1, 2]}`.
    - `condition` and `baseline` are designs, or for one that probes, `design:relation`. A lesion's
      first sham stands for all of its shams; for the option `lesion`, that is `sham` (or `shams`).
    - `predictor` is a column of the supplied pairs, `x_tokens`, `y_tokens` or `initial_similarity`.
      With `adjust`, the slope allows for initial similarity, and for any columns that it lists.
    - `value` is `delta`, `similarity`, `correct` (or `accuracy`), `target_logprob`, `target_rank`,
      a role such as `said_rival`, or a value of one of the run's measures. A relation has `share`
      (its default), `logprob`, `similarity` and `delta`.
    - `layer` is a number, a band (`early`, `mid` or `late`), or a depth such as `50%`.
    - `repetitions` or `phase` says which trials of a pair are averaged.
    - `expect` is `lower` or `higher`; for a U, that is its trough against 0.
    - `smallest` is the smallest effect that would matter.
    - `declared = "after"` says that you had seen the results elsewhere. An export's config has it.

    >>> nmph_db.Question(name="order", baseline="random", repetitions="2-4").repetitions
    (2, 3, 4)
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    ask: str | None = None
    test: Test = "contrast"
    condition: str = "paired"
    baseline: str | None = None
    predictor: str | None = None
    adjust: bool | tuple[str, ...] = True
    value: str = "delta"
    layer: int | str | None = None
    repetitions: tuple[int, ...] | None = None
    phase: Phase | None = None
    expect: Direction | None = None
    smallest: (
        Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(not_boolean)] | None
    ) = None
    over: tuple[str, ...] = ()
    scale: Scale = "linear"
    at: Annotated[At, BeforeValidator(read_at)] = ()
    declared: Literal["after"] | None = Field(default=None, exclude=True)

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing, and is the fault to name.
            first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            cause = cause_of(first, "key", Question.model_fields)
            if first["loc"] and first["type"] not in ("extra_forbidden", "missing"):
                cause = f"{first['loc'][0]}: {cause}"
            named = f"Question {shown(keys['name'])}" if "name" in keys else "A question"
            raise InputError(sentence(f"{named}: {cause}")) from None

    @model_validator(mode="before")
    @classmethod
    def _value_of_a_relation(cls, keys: Any) -> Any:
        condition = keys.get("condition") if isinstance(keys, Mapping) else None
        of_relation = isinstance(condition, str) and ":" in condition
        return {"value": "share", **keys} if of_relation else keys

    @field_validator("over", mode="before")
    @classmethod
    def _over(cls, value: object) -> object:
        names: Any = [value] if isinstance(value, str) else value
        are_names = isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)
        if not are_names or len(names) > min(2, len(set(names))):
            raise ValueError(
                f"{shown(value)} is not a factor, repetition, or a list of two of these"
            )
        return names

    @field_validator("adjust", mode="before")
    @classmethod
    def _adjust(cls, value: object) -> object:
        if isinstance(value, bool):
            return value
        names = [value] if isinstance(value, str) else value
        if not (isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)):
            raise ValueError(f"{shown(value)} is not true, false or a list of columns")
        return tuple(dict.fromkeys(names)) or True

    @property
    def conditions(self) -> list[str]:
        return [self.condition] if self.baseline is None else [self.condition, self.baseline]

    @property
    def goes_by_phase(self) -> bool:
        return bool(self.phase or (self.test == "u_shape" and not self.repetitions))

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns that it adjusts for, besides initial similarity."""
        listed = () if isinstance(self.adjust, bool) else self.adjust
        return tuple(name for name in listed if name != INITIAL_SIMILARITY)

    @property
    def held_equal(self) -> tuple[str, ...]:
        """All that its slope adjusts for."""
        if self.test != "regress" or not self.adjust:
            return ()
        if self.predictor == INITIAL_SIMILARITY:
            return self.covariates
        return (INITIAL_SIMILARITY, *self.covariates)

    @field_validator("name")
    @classmethod
    def _name(cls, name: str) -> str:
        return check_label(name, "question's name").strip()

    @field_validator("ask")
    @classmethod
    def _ask(cls, text: str | None) -> str | None:
        """On one line, however a file wrapped it."""
        return None if text is None else " ".join(check_note(text, "question").split())

    @field_validator(*_CHOICES, mode="before")
    @classmethod
    def _choice(cls, value: object, info: ValidationInfo) -> object:
        choices = _CHOICES[str(info.field_name)]
        if value is not None and value not in choices:
            hint = did_you_mean(value, choices) if isinstance(value, str) else ""
            raise ValueError(f"{shown(value)} is not one of {', '.join(choices)}.{hint}")
        return value

    @field_validator("layer", mode="before")
    @classmethod
    def _layer(cls, layer: object) -> int | str | None:
        text = str(layer).strip() if isinstance(layer, str | Integral) else ""
        if re.fullmatch(r"[-+]?[0-9]{1,9}", text):
            return int(text)
        if text in (*BANDS, "mid+1") or DEPTH.fullmatch(text):
            return text
        if layer is not None:
            raise ValueError(
                f"{shown(layer)} is not one whole number, mid, mid+1, early, late, or a depth "
                f"such as 50%.{did_you_mean(text, BANDS)}"
            )
        return None

    @field_validator("repetitions", mode="before")
    @classmethod
    def _repetitions(cls, value: object) -> tuple[int, ...] | None:
        points = None if value is None else parse_repetitions(value)
        if points == ():
            raise ValueError("the list is empty")
        return points

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key, tests in _OF_TESTS.items():
            if getattr(self, key) != Question.model_fields[key].default and self.test not in tests:
                raise ValueError(f'{key} needs test = "{tests[0]}", but the test is {self.test}')
        if self.test == "trend" and not self.over:
            raise ValueError("a trend needs over: a factor, repetition, or two of these")
        if self.test == "contrast" and self.baseline is None:
            raise ValueError("a contrast needs a baseline. Name one, or choose another test")
        if self.test == "regress" and self.predictor is None:
            raise ValueError("regress needs a predictor: a column, or initial_similarity")
        if self.predictor in self.covariates:
            raise ValueError(f"{self.predictor!r} is both its predictor and in adjust")
        if self.condition == self.baseline:
            raise ValueError(f"{self.condition!r} is both its condition and its baseline")
        if self.repetitions and self.phase:
            raise ValueError("give repetitions or a phase, not both")
        if self.value == "delta" and self.repetitions == (1,):
            raise ValueError(
                "delta is the change since repetition 1, so there it is always 0. Ask about "
                "similarity or correct, or about later repetitions"
            )
        return self


def parse_questions(items: Iterable[object]) -> tuple[Question, ...]:
    """Questions from mappings and `Question`s, each once."""
    questions: dict[str, Question] = {}
    for count, item in enumerate(items, 1):
        if count > MAX_QUESTIONS:
            raise InputError(f"There are more than the limit of {MAX_QUESTIONS:,} questions.")
        if isinstance(item, Mapping):
            item = Question(**{str(key): value for key, value in item.items()})
        if not isinstance(item, Question):
            raise InputError(f"A question is a mapping or a Question, not {shown(item)}.")
        if questions.setdefault(item.name, item) != item:
            raise InputError(f"Two questions are named {item.name!r}. Give each its own name.")
    return tuple(questions.values())
