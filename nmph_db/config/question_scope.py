"""What a question reads of a run, and whether the run has it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from nmph_db.config.built_in import PAIRED
from nmph_db.config.conditions import Conditions
from nmph_db.config.grid import format_grid
from nmph_db.config.layers import BANDS, band_layers, resolve_layer
from nmph_db.config.question import INITIAL_SIMILARITY, Question
from nmph_db.config.registry import MEASURES
from nmph_db.config.resolved import ResolvedConfig
from nmph_db.config.result_names import SUPPLIED
from nmph_db.config.room import Room
from nmph_db.config.trends import REPETITION, check_shares, check_trend
from nmph_db.config.values import VALUES
from nmph_db.errors import InputError, did_you_mean
from nmph_db.records import ModelInfo

# Every pair has these columns, unless the user's own have their names.
LENGTHS = ("x_tokens", "y_tokens")


def conditions_read(question: Question, config: ResolvedConfig) -> set[str]:
    """The designs that it compares, and `paired` if it goes by the phases that this gives."""
    conditions = Conditions(config)
    designs = conditions.stored_designs(conditions.narrowed(question.conditions, dict(question.at)))
    return designs | {PAIRED.name} if question.goes_by_phase else designs


def named_layers(layer: object, last: int) -> tuple[int, ...]:
    """The layers that a number, a band or a depth names, in a model with layers 0 to `last`."""
    if layer in BANDS:
        return band_layers(str(layer), last)
    if isinstance(layer, str) and layer.endswith("%"):
        return (int(float(layer[:-1]) * last / 100 + 0.5),)
    return (resolve_layer(layer, last),)


def stored_column(name: str, columns: Collection[str]) -> str | None:
    """A file's headers are stored in lower case, and a reserved one with a prefix."""
    spellings = (name, name.lower(), SUPPLIED + name.lower())
    return next((spelling for spelling in spellings if spelling in columns), None)


def check_question(
    question: Question,
    config: ResolvedConfig,
    model: ModelInfo,
    columns: Sequence[str],
    stored_values: Sequence[str] = (),
    extras: Callable[[], Iterable[Mapping[str, object]]] = list,
    room: Room | None = None,
) -> None:
    """Refuse a question that names anything the run lacks. No result is needed.

    `columns` came with the supplied pairs, and `extras` reads each pair's values in them.
    `stored_values` adds the values of measures that only the process which ran them knows.
    """
    try:
        conditions = Conditions(config, room or Room(model.max_positions))
        layers = () if question.layer is None else named_layers(question.layer, model.layers)
        _check_conditions(question, conditions)
        _check_value(question, config, stored_values, set(layers) <= {model.layers})
        probes = any(map(conditions.is_relation, question.conditions))
        if probes and not set(layers) <= set(config.probed_layers):
            raise InputError(
                f"Probes are stored only at layer {format_grid(config.probed_layers)}. Leave layer "
                "out, or give the option probe_layers."
            )
        for name in filter(None, [question.predictor, *question.covariates]):
            if stored_column(name, columns) is None:
                _require(name, [*columns, *LENGTHS, INITIAL_SIMILARITY], "column")
        if question.predictor and (column := stored_column(question.predictor, columns)):
            _require_one_slope(question.predictor, {pair.get(column) for pair in extras()} - {None})
    except InputError as error:
        raise InputError(f"Question {question.name!r}: {error}") from None


def _check_conditions(question: Question, conditions: Conditions) -> None:
    names = question.conditions
    for name in names:
        conditions.require(name)
        conditions.require_value(name, question.value)
    names = conditions.narrowed(names, dict(question.at))
    if question.baseline:
        conditions.require_distinct(*names)
    check_trend(conditions, names, question.over, question.scale)
    if question.value == "share":
        check_shares(conditions, names, question.over, question.scale)
    if question.test in ("regress", "u_shape"):
        conditions.require_pair(names)
    shared = set(conditions.shared_grid(names))
    has = f"For {' and '.join(names)} it has {format_grid(shared) or 'none'}."
    if lacking := set(question.repetitions or ()) - shared:
        raise InputError(f"The run lacks the repetitions {format_grid(lacking)}. {has}")
    if REPETITION in question.over and len(question.repetitions or shared - {1}) < 2:
        raise InputError(f"A trend over repetitions needs two, and skips an unnamed first. {has}")
    if not question.repetitions and not shared - {1}:
        raise InputError(
            f"The run has no repetition after the first. {has} Add some, or ask about "
            "repetitions = 1."
        )


def _check_value(
    question: Question, config: ResolvedConfig, stored_values: Sequence[str], at_last_layer: bool
) -> None:
    known = [*VALUES, *stored_values]
    for name, measure in MEASURES.items():
        if name in config.measures:
            known += measure.values
        if question.value not in measure.values:
            continue
        if question.value not in known:
            raise InputError(f"The value {question.value!r} needs a run with the measure {name}.")
        if measure.reads == "logits" and not at_last_layer:
            raise InputError(f"{question.value!r} exists only at the last layer. Leave layer out.")
    _require(question.value, dict.fromkeys(known), "value")


def _require_one_slope(name: str, values: set[object]) -> None:
    if len(values) > 2 and any(isinstance(value, str) for value in values):
        raise InputError(
            f"The column {name!r} is text with {len(values):,} categories, and so has no one "
            "slope. A question takes numbers or two categories; analysis.regress takes more."
        )


def _require(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        raise InputError(
            f"The run has no {kind} {name!r}: use {', '.join(known)}.{did_you_mean(name, known)}"
        )
