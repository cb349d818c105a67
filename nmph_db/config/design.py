"""`Design`: what a model studies, and how it is tested, as data."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from nmph_db.config.faults import cause_of, not_boolean, sentence, shown
from nmph_db.config.labels import check_label
from nmph_db.config.lesion import Lesion
from nmph_db.config.limits import MAX_ITEMS_IN_A_DESIGN, MAX_REPETITION
from nmph_db.config.studies import APART as APART
from nmph_db.config.studies import description_of
from nmph_db.config.symbols import pair_number, parse_item, require_short
from nmph_db.display import html_table
from nmph_db.errors import InputError

APART_TESTS = ("f x", "f y")
_EXAMPLE_LENGTH = 80


def _items(value: object) -> object:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{shown(value)} is not a list of items, such as ['x y', 'x2 y2']")
    _require_small(texts)
    return tuple(" ".join(parse_item(text)) for text in texts)


def _require_small(items: Iterable[object]) -> None:
    """Stops at the first item that is past a limit. The other checks are slower."""
    symbols = 0
    for count, item in enumerate(items, 1):
        if count > MAX_ITEMS_IN_A_DESIGN:
            raise ValueError(f"it has more than the limit of {MAX_ITEMS_IN_A_DESIGN:,} items")
        symbols += len(parse_item(item)) if isinstance(item, str) else 0
        require_short(symbols)


def _given_items(block: object) -> Sequence[object]:
    items = block.get("items") if isinstance(block, Mapping) else getattr(block, "items", block)
    return items if isinstance(items, list | tuple) and items else [items]


Items = Annotated[tuple[str, ...], BeforeValidator(_items)]


class Block(BaseModel):
    """Passes over `items`: `times` of them, or else one fewer than the repetition."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    items: Items = Field(min_length=1)
    times: Annotated[int, BeforeValidator(not_boolean), Field(ge=1, le=MAX_REPETITION)] | None = (
        None
    )
    order: Literal["fixed", "shuffled"] = "fixed"

    def passes(self, repetition: int) -> int:
        return repetition - 1 if self.times is None else self.times

    @property
    def symbols(self) -> list[tuple[str, ...]]:
        return [parse_item(item) for item in self.items]

    @property
    def pass_length(self) -> int:
        return sum(map(len, self.symbols))

    def __str__(self) -> str:
        order = "shuffled: " if self.order == "shuffled" else ""
        return f"({order}{', '.join(self.items)}) × {self.times or '(r − 1)'}"


class Design(BaseModel):
    """A prompt: BOS, the blocks of `study` in turn, and then a `test`.

    - `name` is its `condition` in every result.
    - `study` is a list of blocks, each with `items`, and optionally `times` and `order`.
    - `test` compares its last two tokens. Two tests each follow the study on their own, and their
      last tokens are compared.
    - `lesion` names attention heads to silence, and `ablation` says how: `mean` or `zero`.

    >>> design = nmph_db.Design(name="ab_ac", study=[{"items": ["x y"], "times": 2}, "x a"])
    >>> design.example(3)
    ['BOS x y x y x a x a x y']
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    study: tuple[Block, ...] = Field(min_length=1)
    test: Items = ("x y",)
    lesion: str | None = None
    ablation: Literal["mean", "zero"] = "mean"

    def __init__(self, **definition: Any) -> None:
        try:
            super().__init__(**definition)
        except ValidationError as error:
            keys = [*Design.model_fields, *Block.model_fields]
            first = error.errors()[0]
            cause = cause_of(first, "key", keys)
            if first["type"] not in ("extra_forbidden", "missing", "value_error"):
                cause = f"{[part for part in first['loc'] if part in keys][-1]}: {cause}"
            name = shown(definition.get("name", ""))
            raise InputError(sentence(f"Design {name}: {cause}")) from None

    @model_validator(mode="before")
    @classmethod
    def _apart_by_name(cls, definition: Any) -> Any:
        name = definition.get("name") if isinstance(definition, Mapping) else None
        if isinstance(name, str) and name.endswith(APART):
            return {"test": APART_TESTS, **definition}
        return definition

    @field_validator("name")
    @classmethod
    def _name(cls, name: str) -> str:
        if check_label(name, "design's name") != name.strip() or "," in name:
            raise ValueError("its name cannot hold a comma, or start or end with a space")
        return name

    @field_validator("study", mode="before")
    @classmethod
    def _study(cls, study: object) -> object:
        """A lone item stands for a block of it, and a lone block for a list of it."""
        blocks = study if isinstance(study, list | tuple) else [study]
        _require_small(item for block in blocks for item in _given_items(block))
        return [{"items": [block]} if isinstance(block, str) else block for block in blocks]

    @field_validator("lesion", mode="before")
    @classmethod
    def _lesion(cls, lesion: object) -> str | None:
        return None if lesion is None else str(Lesion.parse(lesion))

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if len(self.test) not in (1, 2):
            raise ValueError(f"it needs one test or two, not {len(self.test)}")
        if len(self.test) == 1 and len(self.tests[0]) < 2:
            raise ValueError("a single test compares its last two tokens, so it needs two")
        if self.name.endswith(APART) and self.test != APART_TESTS:
            raise ValueError(f"a name that ends in {APART} is kept for the tests 'f x' and 'f y'")
        if self.ablation != "mean" and not self.lesion:
            raise ValueError("ablation needs a lesion")
        return self

    def replace(self, **changes: Any) -> Design:
        """A checked copy with some parts changed.

        >>> nmph_db.Design(name="mine", study="x y ?").replace(name="cut", lesion="0.1").lesion
        '0.1'
        """
        return Design(**{**self.model_dump(), **changes})

    @property
    def tests(self) -> list[tuple[str, ...]]:
        """The symbols of each test.

        >>> nmph_db.Design(name="mine_apart", study="x y").tests
        [('f', 'x'), ('f', 'y')]
        """
        return [parse_item(test) for test in self.test]

    @property
    def symbols(self) -> frozenset[str]:
        """Every symbol that the design uses.

        >>> sorted(nmph_db.Design(name="mine", study="x a ?").symbols)
        ['?', 'a', 'x', 'y']
        """
        items = [*self.tests, *(item for block in self.study for item in block.symbols)]
        return frozenset[str]().union(*items)

    @property
    def _compared(self) -> tuple[str, str]:
        """The two symbols whose states are compared. The second is also the one predicted."""
        first, *second = self.tests
        return (first[-1], second[0][-1]) if second else (first[-2], first[-1])

    @property
    def pairs_needed(self) -> int:
        """The pairs that a run must have for it, none of which shares a token with another.

        >>> nmph_db.Design(name="mine", study="x y x3 y3").pairs_needed
        3
        """
        return max(1, *map(pair_number, self.symbols))

    def length(self, repetition: int) -> int:
        """The tokens in its longest prompt at a repetition, with the BOS.

        >>> nmph_db.Design(name="mine", study="x y ?").length(10)
        30
        """
        studied = sum(block.passes(repetition) * block.pass_length for block in self.study)
        return 1 + studied + max(map(len, self.tests))

    def fitting(self, repetitions: Iterable[int], max_positions: int | None) -> tuple[int, ...]:
        """The repetitions whose prompts fit a model's context.

        >>> nmph_db.Design(name="mine", study="x y ?").fitting([1, 10, 100], 128)
        (1, 10)
        """
        if max_positions is None:
            return tuple(repetitions)
        first = self.length(1)
        growth = self.length(2) - first
        return tuple(r for r in repetitions if first + growth * (r - 1) <= max_positions)

    @property
    def study_text(self) -> str:
        """The study on one line.

        >>> nmph_db.Design(name="mine", study=[{"items": ["x y"], "times": 5}, "x a"]).study_text
        '(x y) × 5, then (x a) × (r − 1)'
        """
        return ", then ".join(map(str, self.study))

    @property
    def test_text(self) -> str:
        """The tests on one line.

        >>> nmph_db.Design(name="mine_apart", study="x y").test_text
        'f x | f y'
        """
        return " | ".join(self.test)

    @property
    def description(self) -> str:
        """What a built-in design is for; empty for any other.

        >>> run.conditions["paired"].design.description
        'always together'
        """
        return description_of(self.name)

    def example(self, repetition: int = 3) -> list[str]:
        """Its prompts in symbols, one for each test. A run draws its own shuffled orders.

        >>> nmph_db.Design(name="mine_apart", study="x y ?").example(2)
        ['BOS x y ? f x', 'BOS x y ? f y']
        """
        chance, studied = random.Random(1), ["BOS"]
        for block in self.study:
            order: Sequence[int] = range(len(block.items))
            for _ in range(block.passes(repetition)):
                if block.order == "shuffled":
                    order = _another_order(order, chance)
                studied += [block.items[index] for index in order]
        return [" ".join([*studied, test]) for test in self.test]

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("design", self.name), ("study", self.study_text), ("test", self.test_text)]
        if self.lesion:
            facts.append(("lesion", f"{self.lesion}, by {self.ablation} ablation"))
        for repetition in (1, 3):
            for prompt in self.example(repetition):
                if len(prompt) > 2 * _EXAMPLE_LENGTH:
                    prompt = f"{prompt[:_EXAMPLE_LENGTH]} … {prompt[-_EXAMPLE_LENGTH:]}"
                facts.append((f"r = {repetition}", prompt))
        return facts

    def __str__(self) -> str:
        lesion = f"; lesion {self.lesion} ({self.ablation})" if self.lesion else ""
        return f"{self.name} [{self.study_text}; test {self.test_text}{lesion}]"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join(f"{label:<7} {text}" for label, text in self._facts()))

    def _repr_html_(self) -> str:
        return html_table(self._facts())


def _another_order(last: Sequence[int], chance: random.Random) -> list[int]:
    while True:
        order = chance.sample(last, len(last))
        if len(order) < 3 or order[0] != last[-1]:
            return order
