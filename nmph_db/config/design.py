"""`Design`: what a model studies, and how it is tested, as data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import permutations
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from nmph_db import draws
from nmph_db.config.factors import Cell, Factors, cells_of, read_factors, stored
from nmph_db.config.faults import cause_of, not_boolean, sentence, shortened, shown
from nmph_db.config.labels import check_label
from nmph_db.config.lesion import Lesion
from nmph_db.config.limits import MAX_ITEMS_IN_A_DESIGN, MAX_REPETITION
from nmph_db.config.probes import (
    check_cue,
    check_edges,
    check_probed,
    check_relations,
    distances_from,
    neighbours_of,
)
from nmph_db.config.studies import APART as APART
from nmph_db.config.studies import PROBED_STUDIES, description_of
from nmph_db.config.symbols import (
    FILLER,
    PROBED,
    is_column,
    is_literal,
    is_placeholder,
    pair_number,
    parse_item,
    split_symbols,
    word_number,
)
from nmph_db.display import html_table
from nmph_db.errors import InputError, did_you_mean

APART_TESTS = ("f x", "f y")


def _items(value: object) -> tuple[str, ...]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{shown(value)} is not a list of items, such as ['x y', 'x2 y2']")
    _require_few(len(texts))
    return tuple(" ".join(parse_item(text)) for text in texts)


def _require_few(items: int) -> None:
    if items > MAX_ITEMS_IN_A_DESIGN:
        raise ValueError(f"it has more than the limit of {MAX_ITEMS_IN_A_DESIGN:,} items")


def _symbols(value: object, key: str) -> tuple[str, ...]:
    """From a list of symbols, or text with spaces between them."""
    if not isinstance(value, str | list | tuple) or not value:
        raise ValueError(f"{key} needs symbols, such as 'x y', not {shown(value)}")
    return tuple(symbol for item in _items(value) for symbol in parse_item(item))


Items = Annotated[tuple[str, ...], BeforeValidator(_items)]
GivenFactors = Annotated[
    Factors | None, PlainValidator(read_factors), PlainSerializer(stored, when_used="json")
]
_TIMES: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, le=MAX_REPETITION)])


class Block(BaseModel):
    """Passes over `items`: `times` of them, or else one fewer than the repetition.

    In a walk the items are a graph's edges, and a pass visits as many nodes as the graph has.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    items: Items = Field(min_length=1)
    times: int | str | None = None
    order: Literal["fixed", "shuffled", "walk"] = "fixed"

    @field_validator("times", mode="before")
    @classmethod
    def _times(cls, times: object) -> object:
        if times is None or (isinstance(times, str) and is_placeholder(times)):
            return times
        return _TIMES.validate_python(not_boolean(times))

    @model_validator(mode="after")
    def _is_a_graph(self) -> Self:
        is_filled_in = not any(is_placeholder(symbol) for item in self.symbols for symbol in item)
        if self.order == "walk" and is_filled_in:
            check_edges(self.symbols)
        return self

    def passes(self, repetition: int) -> int:
        return repetition - 1 if self.times is None else int(self.times)

    def studied(self, repetition: int, seed: int, pair_id: int, index: int) -> list[str]:
        """The symbols of its passes, for one pair, as the block at `index` of a study."""
        items, passes = self.symbols, self.passes(repetition)
        if self.order == "walk":
            return draws.walk(self.neighbours, passes * self.pass_length, seed, pair_id, index)
        if self.order == "shuffled":
            places = draws.orders(len(items), passes, seed, pair_id).ravel().tolist()
            return [symbol for place in places for symbol in items[place]]
        return [symbol for item in items for symbol in item] * passes

    @property
    def symbols(self) -> list[tuple[str, ...]]:
        return [parse_item(item) for item in self.items]

    @property
    def pass_length(self) -> int:
        return len(self.neighbours) if self.order == "walk" else sum(map(len, self.symbols))

    @property
    def neighbours(self) -> dict[str, tuple[str, ...]]:
        return neighbours_of(self.symbols) if self.order == "walk" else {}

    def __str__(self) -> str:
        order = "" if self.order == "fixed" else f"{self.order}: "
        times = "(r − 1)" if self.times is None else self.times
        return f"({order}{', '.join(self.items)}) × {times}"


class Design(BaseModel):
    """A prompt: BOS, the blocks of `study` in turn, and then a `test`.

    - `name` is its `condition` in every result.
    - `study` is a list of blocks, each with `items`, and optionally `times` and `order`.
    - `test` compares its last two symbols, or the two that `compare` names. Two tests each follow
      the study on their own, and their last symbols are compared.
    - `probe`, in place of `test`, is `"all"` or a list of symbols. Each follows the study on its
      own, as a cue for all the others. `relations` names sets of cues and responses.
    - `cue` is how each probed symbol is given: `_` for the symbol, among any quoted text.
    - `factors` maps names to levels, which `$name` stands for. Each cell is a design of its own.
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
    compare: str | None = None
    probe: Literal["all"] | tuple[str, ...] | None = None
    relations: dict[str, Items] = Field(default_factory=dict)
    cue: str = PROBED
    factors: GivenFactors = None
    _cell_designs: tuple[Design, ...] = ()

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

    def __hash__(self) -> int:
        return hash((self.name, self.study, self.test, self.lesion, self.probe))

    @model_validator(mode="before")
    @classmethod
    def _default_test(cls, definition: Any) -> Any:
        if not isinstance(definition, Mapping):
            return definition
        if definition.get("probe") is not None:
            return {"test": (), **definition}
        name = definition.get("name")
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
        _require_few(len(blocks))
        return [{"items": [block]} if isinstance(block, str) else block for block in blocks]

    @field_validator("lesion", mode="before")
    @classmethod
    def _lesion(cls, lesion: object) -> str | None:
        return None if lesion is None else str(Lesion.parse(lesion))

    @field_validator("compare", mode="before")
    @classmethod
    def _compare(cls, compare: object) -> str | None:
        return None if compare is None else " ".join(_symbols(compare, "compare"))

    @field_validator("probe", mode="before")
    @classmethod
    def _probe(cls, probe: object) -> object:
        if isinstance(probe, str) and probe.strip().lower() == "all":
            return "all"
        if isinstance(probe, list | tuple):
            for item in _items(probe):
                if len(parse_item(item)) > 1:
                    raise ValueError(
                        f"probe takes single symbols, and {item!r} has several. To give them "
                        "together, use test"
                    )
        return None if probe is None else _symbols(probe, "probe")

    @field_validator("cue")
    @classmethod
    def _cue(cls, cue: str) -> str:
        return " ".join(s if s == PROBED else parse_item(s)[0] for s in split_symbols(cue))

    @field_validator("relations")
    @classmethod
    def _relations(cls, relations: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        """By name, since a database may not keep the order of keys."""
        return {name: tuple(dict.fromkeys(cells)) for name, cells in sorted(relations.items())}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        _require_few(sum(len(block.items) for block in self.study))
        self._check_placeholders()
        if self.factors:  # each cell is checked as it is made
            self._cell_designs = tuple(map(self._design_of, cells_of(self.factors)))
        elif self.probe is None:
            self._check_tests()
        elif self.test or self.compare is not None:
            raise ValueError("probe takes the place of test and compare, so leave those out")
        else:
            check_probed(self.probed)
        if not self.factors:
            check_cue(self.cue, self.probed)
            check_relations(self.relations, self.probed)
        if self.name.endswith(APART) and self.test != APART_TESTS:
            raise ValueError(f"a name that ends in {APART} is kept for the tests 'f x' and 'f y'")
        if self.ablation != "mean" and not self.lesion:
            raise ValueError("ablation needs a lesion")
        return self

    def _check_placeholders(self) -> None:
        texts = [*self.test, *self.probed, self.compare or "", self.cue]
        texts += [cell for cells in self.relations.values() for cell in cells]
        texts += [text for block in self.study for text in (*block.items, str(block.times))]
        used = {s[1:] for text in texts for s in split_symbols(text) if is_placeholder(s)}
        if unknown := sorted(used - self.levels.keys()):
            hint = did_you_mean(unknown[0], self.levels)
            raise ValueError(f"${unknown[0]} is not one of its factors.{hint}")
        if unused := sorted(self.levels.keys() - used):
            raise ValueError(f"the factor {unused[0]} is not used. Write ${unused[0]} in its place")

    def _design_of(self, cell: Cell) -> Design:
        """A block with no passes stays, so that later blocks draw the same words in every cell."""
        study = [
            {"items": list(map(cell.fill, b.items)), "times": cell.times(b.times), "order": b.order}
            for b in self.study
        ]
        return Design(
            name=cell.name_in(self.name),
            study=study,
            test=list(map(cell.fill, self.test)),
            lesion=self.lesion,
            ablation=self.ablation,
            compare=cell.fill(self.compare) if self.compare else None,
            probe=cell.fill(" ".join(self.probe)) if isinstance(self.probe, tuple) else self.probe,
            relations={name: list(map(cell.fill, own)) for name, own in self.relations.items()},
            cue=cell.fill(self.cue),
        )

    def _check_tests(self) -> None:
        if len(self.test) not in (1, 2):
            raise ValueError(f"it needs one test or two, not {len(self.test)}")
        if len(self.test) == 1 and len(self.tests[0]) < 2:
            raise ValueError("a single test compares its last two tokens, so it needs two")
        if self.compare is None:
            return
        if len(self.test) == 2:
            raise ValueError("compare needs a single test; two tests compare their last symbols")
        named = parse_item(self.compare)
        if len(named) != 2 or named[0] == named[1]:
            raise ValueError(f"compare needs two different symbols, not {shown(self.compare)}")
        if absent := [symbol for symbol in named if symbol not in self.tests[0]]:
            raise ValueError(f"compare names {absent[0]}, which is not in the test")

    def replace(self, **changes: Any) -> Design:
        """A checked copy with some parts changed.

        >>> nmph_db.Design(name="mine", study="x y ?").replace(name="cut", lesion="0.1").lesion
        '0.1'
        """
        kept = self.model_dump()
        if changes.get("test"):  # a test and a probe each take the other's place
            kept |= {"probe": None, "relations": {}, "compare": None, "cue": PROBED}
        elif changes.get("probe") is not None:
            kept |= {"test": (), "compare": None}
        return Design(**{**kept, **changes})

    @property
    def expanded(self) -> tuple[Design, ...]:
        """The design of each of its cells, or without factors, itself."""
        return self._cell_designs or (self,)

    @property
    def cell_levels(self) -> dict[str, dict[str, int | str]]:
        """Each cell's name, with its level of each factor."""
        cells = cells_of(self.factors) if self.factors else []
        return {cell.name_in(self.name): cell.levels for cell in cells}

    @property
    def levels(self) -> dict[str, list[int | str]]:
        """Each factor's levels, in the order written."""
        cells = list(self.cell_levels.values())
        names = cells[0] if cells else {}
        return {name: list(dict.fromkeys(cell[name] for cell in cells)) for name in names}

    @property
    def blocks(self) -> list[Block]:
        """Those of `study` that are not left out."""
        return [block for block in self.study if block.times != 0]

    @property
    def tests(self) -> list[tuple[str, ...]]:
        """The symbols of each test, or of each probe."""
        if self.test:
            return [parse_item(test) for test in self.test]
        cue = split_symbols(self.cue)
        return [tuple(probed if s == PROBED else s for s in cue) for probed in self.probed]

    @property
    def symbols(self) -> frozenset[str]:
        """Every symbol that the design uses."""
        if self.factors:
            return frozenset[str]().union(*(cell.symbols for cell in self.expanded))
        items = [*self.tests, *(item for block in self.blocks for item in block.symbols)]
        return frozenset[str]().union(*items)

    @property
    def compared(self) -> tuple[str, str]:
        """The two symbols whose states are compared. The second is also the one predicted."""
        first, *second = self.tests
        if second:
            return first[-1], second[0][-1]
        one, other = self.compared_places
        return first[one], first[other]

    @property
    def compared_places(self) -> tuple[int, int]:
        """The indexes of those symbols in a design's single test."""
        test = self.tests[0]
        if self.compare is None:
            return len(test) - 2, len(test) - 1
        last_place = {symbol: place for place, symbol in enumerate(test)}
        one, other = parse_item(self.compare)
        return last_place[one], last_place[other]

    @property
    def probed(self) -> tuple[str, ...]:
        """With "all", in order of first mention, but w1, w2, ... by their numbers."""
        if self.probe != "all":
            return self.probe or ()
        studied = dict.fromkeys(s for block in self.blocks for item in block.symbols for s in item)
        return tuple(sorted(filter(_is_an_item, studied), key=word_number))

    @property
    def has_pair(self) -> bool:
        return any(symbol in ("x", "y") or is_column(symbol) for symbol in self.symbols)

    @property
    def listed_block(self) -> int | None:
        """The index of the last block that is a list of single items, of which two are probed."""
        probed = set(self.probed)
        for index, block in reversed(list(enumerate(self.study)) if probed else []):
            is_list = block.times != 0 and all(len(item) == 1 for item in block.symbols)
            listed = [item for item in block.items if item in probed or _is_an_item(item)]
            if is_list and len(set(listed)) == len(block.items) and len(probed & {*listed}) > 1:
                return index
        return None

    @property
    def distances(self) -> dict[tuple[str, str], int]:
        """Between each two probed nodes, in the graph of the last walk."""
        walks = [block for block in self.blocks if block.order == "walk"]
        graph = walks[-1].neighbours if walks else {}
        steps = {node: distances_from(node, graph) for node in self.probed if node in graph}
        return {(cue, response): steps[cue][response] for cue, response in permutations(steps, 2)}

    @property
    def cells(self) -> dict[str, frozenset[tuple[str, str]]]:
        """The cues and responses of each relation that is the same for every pair."""
        cells = {
            name: {(cue, response) for cue, response in map(parse_item, listed)}
            for name, listed in self.relations.items()
        }
        for cell, distance in sorted(self.distances.items(), key=lambda each: each[1]):
            cells.setdefault(f"distance{distance}", set()).add(cell)
        return {name: frozenset(members) for name, members in cells.items()}

    @property
    def relation_names(self) -> tuple[str, ...]:
        lags: Iterable[int] = ()
        if (index := self.listed_block) is not None:
            block, probed = self.study[index], self.probed
            places = [place for place, item in enumerate(block.items) if item in probed]
            in_fixed_order = sorted({abs(one - other) for one, other in permutations(places, 2)})
            lags = in_fixed_order if block.order == "fixed" else range(1, len(block.items))
        return (*self.cells, *(f"lag{sign}{lag}" for lag in lags for sign in "+-"))

    @property
    def pairs_needed(self) -> int:
        """The pairs that a run must have for it, none of which shares a token with another."""
        return max(1, *map(pair_number, self.symbols))

    def length(self, repetition: int) -> int:
        """The symbols in its longest prompt at a repetition, with the BOS."""
        studied = sum(block.passes(repetition) * block.pass_length for block in self.study)
        return 1 + studied + max(map(len, self.tests))

    @property
    def study_text(self) -> str:
        """The study on one line."""
        return ", then ".join(map(str, self.blocks)) or "nothing"

    @property
    def test_text(self) -> str:
        """The tests on one line."""
        if self.probed:
            wording = "" if self.cue == PROBED else f" (given as {self.cue})"
            if self.factors and self.probe == "all":  # cells can differ in their items
                return f"each item of the study{wording}"
            return f"each of {', '.join(self.probed)}{wording}"
        return " | ".join(self.test) + (f" (comparing {self.compare})" if self.compare else "")

    @property
    def description(self) -> str:
        """What a built-in design is for; empty for any other."""
        if self.name in PROBED_STUDIES and self == probing_design(self.name):
            return PROBED_STUDIES[self.name][1]
        return description_of(self.name)

    def example(self, repetition: int = 3) -> list[str]:
        """Its prompts in symbols, one for each test or probe. Each pair has its own orders.

        With factors, they are those of its first cell.

        >>> nmph_db.Design(name="mine_apart", study="x y ?").example(2)
        ['BOS x y ? f x', 'BOS x y ? f y']
        """
        design, studied = self.expanded[0], ["BOS"]
        for index, block in enumerate(design.study):
            studied += block.studied(repetition, seed=0, pair_id=0, index=index)
        return [" ".join([*studied, *test]) for test in design.tests]

    def _levels_text(self) -> dict[str, str]:
        return {name: ", ".join(map(str, levels)) for name, levels in self.levels.items()}

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("design", self.name), ("study", self.study_text), ("test", self.test_text)]
        facts += [(f"${name}", text) for name, text in self._levels_text().items()]
        if names := self.expanded[0].relation_names:
            facts.append(("relations", ", ".join(names)))
        if self.lesion:
            facts.append(("lesion", f"{self.lesion}, by {self.ablation} ablation"))
        for repetition in (1, 3):
            facts += [(f"r = {repetition}", shortened(p)) for p in self.example(repetition)[:2]]
        return facts

    def __str__(self) -> str:
        lesion = f"; lesion {self.lesion} ({self.ablation})" if self.lesion else ""
        factors = "".join(f"; {name} = {text}" for name, text in self._levels_text().items())
        return f"{self.name} [{self.study_text}; test {self.test_text}{lesion}{factors}]"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join(f"{label:<9} {text}" for label, text in self._facts()))

    def _repr_html_(self) -> str:
        return html_table(self._facts())


@cache
def probing_design(name: str) -> Design:
    """One of the built-in designs that probe every item."""
    return Design(name=name, probe="all", **PROBED_STUDIES[name][0])


def _is_an_item(symbol: str) -> bool:
    return symbol != FILLER and not is_literal(symbol)
