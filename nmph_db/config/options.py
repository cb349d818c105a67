"""`RunConfig`: the one definition of a run's options for Python, TOML and the command line."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Flag, auto
from typing import Annotated, Any, ClassVar, Literal, Self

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

from nmph_db.config.built_in import lesion_designs, parse_designs
from nmph_db.config.design import Design
from nmph_db.config.faults import cause_of, each_entry, names_in, not_boolean, sentence, shown
from nmph_db.config.grid import DEFAULT_GRID, format_grid, parse_grid
from nmph_db.config.groups import Groups
from nmph_db.config.labels import check_label, check_storable
from nmph_db.config.lesion import Lesion
from nmph_db.config.limits import MAX_INTERFERENCE_SAMPLE, MAX_PAIRS, MAX_PREFIX_LENGTH, MAX_SHAMS
from nmph_db.config.registry import MEASURES, METRICS, STRATEGIES
from nmph_db.display import html_table
from nmph_db.errors import InputError

Whole = Annotated[int, BeforeValidator(not_boolean)]
Grid = tuple[int, ...]
TypedGrid = Annotated[Grid, BeforeValidator(parse_grid)]
Layer = int | Literal["mid", "mid+1"]
BUILT_IN_VOCABULARIES = ("words", "wordnet")
RUN_PREFIX = "run:"
MAX_LISTED_FAULTS = 10  # a refusal fits one screen
DEFAULT_SHAMS = 8


class Kind(Flag):
    """What an option is. Its field says so, and `options_of` lists the options of a kind."""

    COUNT = auto()  # `extend` can raise it
    LIST = auto()  # `extend` can add to it
    STAGE = auto()  # `extend` can set it, once
    ORDER_FREE = auto()  # adding it later gives the same rows as asking for it at the start
    POOLABLE = auto()  # runs that differ in it may be pooled
    SEARCH = auto()  # only a search uses it
    INTERFERENCE = auto()  # it matters only to interference and the survey
    SURVEY = auto()  # it matters only to the survey and the balanced set
    EXTENDABLE = COUNT | LIST | STAGE


# The usual combinations. An option that is not POOLABLE keeps runs apart.
_MORE_TRIALS = Kind.LIST | Kind.ORDER_FREE | Kind.POOLABLE
_MORE_STAGES = Kind.STAGE | Kind.ORDER_FREE | Kind.POOLABLE
_MORE_SEARCH = Kind.COUNT | Kind.SEARCH | Kind.POOLABLE
_OF_SURVEY = Kind.INTERFERENCE | Kind.SURVEY


def _option(default: object, description: str, kind: Kind | None = None, **limits: Any) -> Any:
    marks: dict[str, Any] = {"kind": kind.value if kind else 0}
    return Field(default, description=description, json_schema_extra=marks, **limits)


def options_of(kind: Kind) -> tuple[str, ...]:
    """The names of the options of a kind, or of any of several joined by `|`.

    >>> options_of(Kind.SURVEY)
    ('survey', 'balanced_per_cell', 'interference_bin')
    """
    fields: dict[str, Any] = RunConfig.model_fields
    return tuple(name for name in fields if Kind(fields[name].json_schema_extra["kind"]) & kind)


class RunConfig(BaseModel):
    """The options of a run, as they are asked for. `run.config` has them resolved for its model.

    >>> config = RunConfig.create(model="gpt2", repetitions="2-4,10")
    >>> config.repetitions
    (1, 2, 3, 4, 10)
    """

    model_config = ConfigDict(frozen=True, extra="forbid")
    _checks_names: ClassVar[bool] = True

    model: str = _option(
        ..., "Hugging Face model name or local folder.", Kind.POOLABLE, min_length=1
    )
    revision: str | None = _option(None, "Branch, tag or commit of the model.")
    dtype: Literal["float32", "bfloat16", "float16"] = _option(
        "float32", "Precision of the model: float32, bfloat16 or float16."
    )
    pairs: str | None = _option(
        None, "Pairs in place of a search: a text or xlsx file, or run:NAME."
    )
    participants: Annotated[Whole, Field(ge=1, le=MAX_PAIRS)] | None = _option(
        None,
        "Pairs to draw at random from the vocabulary, with no search.",
        Kind.COUNT | Kind.POOLABLE,
    )
    columns: tuple[str, str] | None = _option(
        None, "The cue's and the target's columns: prime,target or 1,2.", Kind.POOLABLE
    )
    as_words: bool = _option(False, "Use whole words, each with the space before it.")
    multi_token: Literal["last", "mean", False] | None = _option(
        None,
        "Items of several tokens: read last or mean; false skips them.",
        validate_default=True,
    )
    shared_words: bool = _option(False, "Skip listed words that any of a study's models lacks.")
    encoding: str | None = _option(
        None, "Encoding of a pair or word list, such as cp1251.", Kind.POOLABLE
    )
    prefix: str = _option("", "Text that follows BOS in every prompt, such as instructions.")
    chat: bool = _option(False, "Put the prefix in the model's chat template, as the user.")
    strategy: str = _option(
        "gcg", "How to search for pairs: gcg, backtracking or screen.", Kind.SEARCH
    )
    layer: Layer = _option(-1, "Layer whose similarity defines the groups; also mid or mid+1.")
    groups: str = _option("0.1:0.95:0.05", "Similarity groups, as start:stop:width.")
    per_group: Whole = _option(12, "Pairs to find in each group.", _MORE_SEARCH, ge=1)
    repetitions: Grid | Literal["long"] = _option(
        DEFAULT_GRID, "Repetition grid, such as 1-10,20,50, or long.", Kind.LIST | Kind.ORDER_FREE
    )
    vocabulary: str = _option("words", "Words to draw on: words, wordnet or a file.", min_length=1)
    distinct: bool = _option(False, "Forbid pairs of a token with itself.")
    patience: Whole = _option(
        25, "Failed attempts in a row before a group is given up.", _MORE_SEARCH, ge=1
    )
    candidates: Whole = _option(
        256, "Tokens scored in a gradient search step.", Kind.SEARCH, ge=1, le=65_536
    )
    max_steps: Whole = _option(100, "Steps in one search attempt.", Kind.SEARCH, ge=1)
    screen_batch: Whole = _option(
        128, "Random tokens that screen scores for a cue.", Kind.SEARCH, ge=1, le=65_536
    )
    armijo: float = _option(
        0.3, "Share of the predicted gain that backtracking needs.", Kind.SEARCH, gt=0, lt=1
    )
    shrink: float = _option(
        0.2, "Factor on backtracking's bound after a rejection.", Kind.SEARCH, gt=0, lt=1
    )
    min_bound: float = _option(
        1e-8, "Bound below which a backtracking attempt ends.", Kind.SEARCH, gt=0, lt=1
    )
    interference_sample: Annotated[Whole, Field(ge=0, le=MAX_INTERFERENCE_SAMPLE)] = _option(
        1000,
        "Tokens in the interference sample; 0 skips interference.",
        Kind.STAGE | Kind.INTERFERENCE,
    )
    interference_repetitions: TypedGrid = _option(
        (1,), "Repetitions at which to measure interference.", _MORE_TRIALS
    )
    survey: bool = _option(
        False, "Survey all sampled pairs, and draw the balanced set.", Kind.STAGE | _OF_SURVEY
    )
    balanced_per_cell: Whole = _option(
        10, "Pairs in each similarity × interference cell.", Kind.COUNT | _OF_SURVEY, ge=0
    )
    interference_bin: float = _option(0.05, "Width of an interference bin.", _OF_SURVEY)
    control: bool = _option(
        False, "Add the novel and unpaired controls.", Kind.STAGE | Kind.POOLABLE
    )
    control_repetitions: TypedGrid | None = _option(
        None, "Repetitions of the controls; the whole grid if left out.", _MORE_TRIALS
    )
    lesion: str | None = _option(
        None,
        "Heads to silence, beside shams: induction:N, previous_token:N or 5.5,6.9.",
        _MORE_STAGES,
    )
    ablation: Literal["mean", "zero"] = _option(
        "mean", "What replaces a silenced head's output: mean or zero.", _MORE_STAGES
    )
    shams: Annotated[Whole, Field(ge=1, le=MAX_SHAMS)] = _option(
        DEFAULT_SHAMS,
        "Shams beside a lesion, each drawn on its own.",
        Kind.COUNT | Kind.ORDER_FREE | Kind.POOLABLE,
    )
    designs: tuple[Design, ...] = _option(
        (), "Further designs: names with commas between, or a TOML file.", Kind.LIST | Kind.POOLABLE
    )
    design_repetitions: TypedGrid | None = _option(
        None, "Repetitions of designs and lesions; the whole grid if left out.", _MORE_TRIALS
    )
    probe_layers: tuple[Layer, ...] | Literal["all"] = _option(
        (), "Layers of the probes' similarity, such as 0,mid,-1, or all.", _MORE_STAGES
    )
    measures: tuple[str, ...] = _option(
        (), "Further values: drift, approach, norm, correlation, prediction.", _MORE_TRIALS
    )
    head_scores: bool = _option(
        False, "Score the attention heads, as any lesion does.", _MORE_STAGES
    )
    metric: str = _option("cosine", "Similarity: cosine, or standardized (z-scored first).")
    seed: Whole = _option(0, "Seed of every random draw.", Kind.POOLABLE, ge=0, lt=2**31)
    tags: tuple[str, ...] = _option((), "Labels, separated by commas.", Kind.POOLABLE)

    @classmethod
    def create(cls, **options: Any) -> Self:
        """Validate options, and raise one `InputError` that lists every fault.

        >>> RunConfig.create(model="gpt2", seed="3").seed
        3
        """
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError("\n".join(first_few(error.errors(), _explain))) from None

    def replace(self, **options: Any) -> RunConfig:
        """A validated copy with some options changed.

        >>> run.config.replace(per_group=100).per_group
        100
        """
        return RunConfig.create(**{**dict(self), **options})

    def __eq__(self, other: object) -> bool:
        """By the options alone, resolved or not."""
        return isinstance(other, RunConfig) and dict(self) == dict(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    @model_validator(mode="before")
    @classmethod
    def _no_interference_unasked(cls, options: Any) -> Any:
        if not isinstance(options, Mapping) or options.get("participants") is None:
            return options
        asked = options.get("survey") or options.get("interference_repetitions") is not None
        return options if asked else {"interference_sample": 0, **options}

    @field_validator("multi_token", mode="before")
    @classmethod
    def _multi_token(cls, value: object, info: ValidationInfo) -> object:
        """It is False only where that changes something: where `as_words` implies "last"."""
        given = info.data
        is_implied = given.get("as_words") and (given.get("pairs") or given.get("participants"))
        switch = str(value).lower() if isinstance(value, bool | str) else ""
        if switch == "true" or (value is None and is_implied):
            return "last"
        if switch == "false":
            return False if is_implied else None
        return value

    @field_validator("prefix", mode="before")
    @classmethod
    def _no_prefix(cls, value: object) -> object:
        return "" if value is None else value

    @field_validator("prefix")
    @classmethod
    def _prefix(cls, text: str) -> str:
        if len(text) > MAX_PREFIX_LENGTH:
            raise ValueError(f"it has more than the limit of {MAX_PREFIX_LENGTH:,} characters")
        return check_storable(text, "prefix")

    @field_validator("strategy", "metric")
    @classmethod
    def _registered(cls, name: str, info: ValidationInfo) -> str:
        registry = STRATEGIES if info.field_name == "strategy" else METRICS
        return registry.require(name) if cls._checks_names else name

    @field_validator("measures", mode="before")
    @classmethod
    def _measures(cls, value: object) -> tuple[str, ...]:
        names = sorted(set(names_in(listed_names(value))))
        return tuple(map(MEASURES.require, names) if cls._checks_names else names)

    @field_validator("lesion", mode="before")
    @classmethod
    def _lesion(cls, value: object) -> str | None:
        if value is None:
            return None
        lesion = Lesion.parse(value)
        if lesion.sham:
            raise ValueError("it adds its own sham, so name the heads of the real lesion")
        return str(lesion)

    @field_validator("designs", mode="before")
    @classmethod
    def _designs(cls, value: object, info: ValidationInfo) -> tuple[Design, ...]:
        valid = {key: info.data[key] for key in ("lesion", "ablation", "shams") if key in info.data}
        return parse_designs(value, **valid)

    @field_validator("model", "pairs", "vocabulary", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("columns", mode="before")
    @classmethod
    def _columns(cls, value: object) -> tuple[str, ...] | None:
        if value is None:
            return None
        names = tuple(name.strip() for name in names_in(listed_names(value)))
        if len(names) != 2 or any(re.fullmatch(r"0*|-[0-9]+|[0-9]{10,}", name) for name in names):
            raise ValueError("give two names, or two places from 1, as in prime,target or 1,2")
        return names

    @field_validator("encoding")
    @classmethod
    def _encoding(cls, value: str | None) -> str | None:
        try:
            "".encode("utf-8" if value is None else value)
        except (LookupError, ValueError):
            raise ValueError(f"{value!r} is no encoding, such as utf-8 or cp1251") from None
        return value

    @field_validator("layer", mode="before")
    @classmethod
    def _layer(cls, value: object) -> object:
        if value in ("mid", "mid+1"):
            return value
        text = "" if isinstance(value, list | tuple | dict) else str(value).strip()
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", text):
            raise ValueError(f"{shown(value)} is not a whole number, 'mid' or 'mid+1'")
        return int(str(value))

    @field_validator("probe_layers", mode="before")
    @classmethod
    def _probe_layers(cls, value: object) -> object:
        if isinstance(value, str) and value == "all":
            return value
        given = each_entry(value) if isinstance(value, Iterable) else [value]
        return () if value is None else tuple(dict.fromkeys(map(cls._layer, given)))

    @field_validator("groups")
    @classmethod
    def _groups(cls, value: str) -> str:
        return str(Groups.parse(value))

    @field_validator("repetitions", mode="before")
    @classmethod
    def _repetitions(cls, value: object) -> object:
        return value if isinstance(value, str) and value == "long" else parse_grid(value)

    @field_validator("interference_bin")
    @classmethod
    def _interference_bin(cls, value: float) -> float:
        Groups.parse(f"-1:1:{value}")
        return value

    @field_validator("tags", mode="before")
    @classmethod
    def _tags(cls, value: object) -> tuple[str, ...]:
        return tuple(sorted({check_label(tag, "tag") for tag in listed_names(value)}))

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.pairs and self.participants:
            raise ValueError("participants draws the pairs, so it cannot go with pairs")
        if self.probe_layers and not any(design.probed for design in self.own_designs):
            raise ValueError("probe_layers needs a design with probe, such as serial")
        if self.interference_sample == 1:
            raise ValueError("interference_sample must be 0, or 2 or more")
        if not self.interference_sample and (self.survey or self.interference_repetitions != (1,)):
            raise ValueError("survey and interference_repetitions need an interference_sample")
        if self.per_group * len(self.similarity_groups) > MAX_PAIRS:
            raise ValueError(f"per_group × groups is over the limit of {MAX_PAIRS:,} pairs")
        if self.control_repetitions and not self.control:
            raise ValueError("control_repetitions needs control to be on")
        if self.design_repetitions and not (self.designs or self.lesion):
            raise ValueError("design_repetitions needs designs or a lesion")
        if self.ablation != "mean" and not self.lesion:
            raise ValueError("ablation needs the option lesion; a design has its own ablation")
        if self.shams not in (1, DEFAULT_SHAMS) and not self.lesion:  # older exports give 1
            raise ValueError("shams needs the option lesion")
        for name in ("control_repetitions", "design_repetitions"):
            outside = set(getattr(self, name) or ()) - set(self.repetitions)
            if outside and self.repetitions != "long":
                raise ValueError(f"{name} {format_grid(outside)} are not on the grid")
        return self

    @property
    def similarity_groups(self) -> Groups:
        """`groups` with its edges worked out."""
        return Groups.parse(self.groups)

    @property
    def interference_bins(self) -> Groups:
        """The balanced set's bins of interference."""
        return Groups.parse(f"-1:1:{self.interference_bin}")

    @property
    def grid(self) -> Grid:
        """`repetitions` of a resolved config."""
        if isinstance(self.repetitions, str):
            raise InputError("The 'long' grid depends on the model; read it from a stored run.")
        return self.repetitions

    @property
    def searches(self) -> bool:
        return not (self.pairs or self.participants)

    @property
    def follows_the_paper(self) -> bool:
        """Only such a run gets phases, groups, the U and interference without asking."""
        return bool(self.searches or self.interference_sample)

    @property
    def own_designs(self) -> list[Design]:
        """`designs`, with each one that has factors replaced by its cells."""
        return [cell for design in self.designs for cell in design.expanded]

    @property
    def cells(self) -> dict[str, dict[str, dict[str, int | str]]]:
        """For each design that has factors, the name of each cell, with its levels."""
        return {design.name: design.cell_levels for design in self.factorial_designs}

    @property
    def factorial_designs(self) -> list[Design]:
        """Those that have factors, with any copies that the option `lesion` adds."""
        added = lesion_designs(self.lesion, self.ablation, self.shams, self.designs)
        return [design for design in (*self.designs, *added) if design.factors]

    def lesion_designs(self) -> list[Design]:
        added = lesion_designs(self.lesion, self.ablation, self.shams, self.designs)
        return [cell for design in added for cell in design.expanded]

    def sham_conditions(self) -> tuple[str, ...]:
        """The names of the shams beside the option `lesion`, in the order of their draws."""
        return tuple(design.name for design in self.lesion_designs()[1 : 1 + self.shams])

    def differences(self, other: RunConfig) -> dict[str, tuple[str, str]]:
        """The options that differ, tags aside, each with its text here and in `other`."""
        mine, theirs = self.as_text(), other.as_text()
        differing = {
            name: (mine[name], theirs[name])
            for name in mine
            if name != "tags" and getattr(self, name) != getattr(other, name)
        }
        if not (self.lesion and other.lesion):  # without a lesion there are no shams
            differing.pop("shams", None)
        if set(self.designs) == set(other.designs):  # their order changes no result
            differing.pop("designs", None)
        elif {d.name for d in self.designs} == {d.name for d in other.designs}:
            differing["designs"] = (_only_in(self, other), _only_in(other, self))
        return differing

    def as_text(self) -> dict[str, str]:
        """Each option as it would be typed."""
        return {name: option_text(name, value) for name, value in self}

    def _repr_html_(self) -> str:
        return html_table(self.as_text().items(), header=("option", "value"))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join(f"{name:<25} {text}" for name, text in self.as_text().items()))


def _only_in(config: RunConfig, other: RunConfig) -> str:
    return ", ".join(str(design) for design in config.designs if design not in other.designs)


def first_few(faults: Sequence[Any], worded: Callable[[Any], str] = str) -> list[str]:
    """The lines of a refusal, which end with a count of those left out."""
    more = len(faults) - MAX_LISTED_FAULTS
    lines = [worded(fault) for fault in faults[:MAX_LISTED_FAULTS]]
    return [*lines, f"and {more:,} more"] if more > 0 else lines


def listed_names(value: object) -> list[Any]:
    """A list, or text with commas between its names."""
    if not isinstance(value, Iterable):
        raise InputError(f"{shown(value)} is not a list of names")
    return list(each_entry(value))


def option_text(name: str, value: object) -> str:
    """An option's value as it would be typed."""
    if isinstance(value, tuple):
        if name == "designs":
            return ",".join(design.name for design in value)
        return format_grid(value) if name.endswith("repetitions") else ",".join(map(str, value))
    if name == "prefix" and value:  # in quotes, so that spaces and line breaks show
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _explain(error: Mapping[str, Any]) -> str:
    name = str(error["loc"][0]) if error["loc"] else ""
    if error["type"] == "extra_forbidden" and name in ("device", "weights"):
        return f"{name!r} belongs to a runner, not to a run: pass it as --{name}."
    cause = cause_of(error, "option", RunConfig.model_fields)
    if name and error["type"] not in ("extra_forbidden", "missing"):
        cause = f"Option {name!r}: {cause}"
    return sentence(cause)
