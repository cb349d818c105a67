"""What a question reads of a run, and whether the run has it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from nmph_db.config.built_in import PAIRED
from nmph_db.config.grid import format_grid
from nmph_db.config.layers import BANDS, band_layers, resolve_layer
from nmph_db.config.question import INITIAL_SIMILARITY, Question
from nmph_db.config.question_relations import (
    OF_PROBES_ALONE,
    check_value_suits,
    needs_a_relation,
    needs_the_pair,
    reads_pair,
    relations_of,
    sham_sets,
)
from nmph_db.config.registry import MEASURES
from nmph_db.config.resolved import ResolvedConfig
from nmph_db.config.room import Room
from nmph_db.errors import InputError, did_you_mean
from nmph_db.records import ModelInfo
from nmph_db.reserved_names import IN_RESULTS, SUPPLIED

SHAMS = "shams"
# Every pair has these columns, unless the user's own have their names.
LENGTHS = ("x_tokens", "y_tokens")
VALUES = (
    *("delta", "similarity", "correct", "accuracy"),
    *("target_logprob", "target_rank", "to_criterion"),
    *OF_PROBES_ALONE,
)


def baselines(name: str | None, config: ResolvedConfig) -> tuple[str, ...]:
    """The conditions that a baseline stands for: none, one, or all of a lesion's shams."""
    if name is None:
        return ()
    if name == SHAMS and config.lesion and SHAMS not in {d.name for d in config.designs}:
        name = config.sham_conditions()[0]
    relation = relations_of(config).get(name) if ":" in name else None
    design, ending = (relation.design.name, f":{relation.name}") if relation else (name, "")
    return tuple(sham + ending for sham in sham_sets(config).get(design, [design]))


def goes_by_phase(question: Question) -> bool:
    return bool(question.phase or (question.test == "u_shape" and not question.repetitions))


def conditions_read(question: Question, config: ResolvedConfig) -> set[str]:
    """The designs that it compares, and `paired` if it goes by the phases that this gives."""
    of_phases = [PAIRED.name] * goes_by_phase(question)
    designs = {name: relation.design.name for name, relation in relations_of(config).items()}
    names = [question.condition, *baselines(question.baseline, config), *of_phases]
    return {designs.get(name, name) for name in names}


def layers_read(question: Question, last: int) -> tuple[int, ...] | None:
    """The layers that its `layer` names, in a model with layers 0 to `last`."""
    layer = question.layer
    if layer is None:
        return None
    if layer in BANDS:
        return band_layers(str(layer), last)
    if isinstance(layer, str) and layer.endswith("%"):
        return (int(float(layer[:-1]) * last / 100 + 0.5),)
    return (resolve_layer(layer, last),)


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
        _check_conditions(question, config, room or Room(model.max_positions))
        _check_value(question, config, model, stored_values)
        _check_relations(question, config, model)
        if question.predictor:
            _check_predictor(question.predictor, columns, extras)
        for name in question.covariates:
            _check_predictor(name, columns, list)  # it may have any number of categories
    except InputError as error:
        raise InputError(f"Question {question.name!r}: {error}") from None


def _check_conditions(question: Question, config: ResolvedConfig, room: Room) -> None:
    designs, against = config.conditions(room), baselines(question.baseline, config)
    conditions = {name: each for name, each in designs.items() if not each.design.probed}
    conditions |= {name: designs[each.design.name] for name, each in relations_of(config).items()}
    for name in (question.condition, *against):
        if name not in conditions:
            require_no_probing_design(name, config)
    _require(question.condition, conditions, "condition")
    if against == (SHAMS,) and SHAMS not in conditions:
        raise InputError(f"The baseline {SHAMS!r} needs a run with the option lesion.")
    for name in against:
        _require(name, [*conditions, *[SHAMS] * bool(config.lesion)], "condition")
    if question.condition in against:
        raise InputError(f"{question.condition!r} is one of the shams that are its baseline.")
    names = [question.condition, *against]
    shared = set.intersection(*(set(conditions[name].grid) for name in names))
    has = f"For {' and '.join(names)} it has {format_grid(shared) or 'none'}."
    if lacking := set(question.repetitions or ()) - shared:
        raise InputError(f"The run lacks the repetitions {format_grid(lacking)}. {has}")
    if not question.repetitions and not shared - {1}:
        raise InputError(
            f"The run has no repetition after the first. {has} Add some, or ask about "
            "repetitions = 1."
        )


def require_no_probing_design(name: str, config: ResolvedConfig) -> None:
    """For a name that is no condition, though it may be or start with a design that probes."""
    for design in (*config.designs, *config.lesion_designs()):
        if design.probed and design.name in (name, name.rpartition(":")[0]):
            hint = did_you_mean(name, [f"{design.name}:{each}" for each in design.relation_names])
            raise InputError(f"{needs_a_relation(design)}{hint * (name != design.name)}")


def _check_relations(question: Question, config: ResolvedConfig, model: ModelInfo) -> None:
    relations, names = relations_of(config), [question.condition, question.baseline]
    for name in filter(None, names):
        check_value_suits(question.value, name, name in relations)
    if question.test in ("regress", "u_shape") and not reads_pair(filter(None, names), relations):
        raise needs_the_pair(question.condition)
    layers, probed = layers_read(question, model.layers) or (), config.probed_layers
    if relations.keys() & names and not set(layers) <= set(probed):
        raise InputError(
            f"Probes are stored only at layer {', '.join(map(str, probed))}. Leave layer out, or "
            "give the option probe_layers."
        )


def _check_value(
    question: Question, config: ResolvedConfig, model: ModelInfo, stored_values: Sequence[str]
) -> None:
    layers = layers_read(question, model.layers)
    if question.value in VALUES:
        return
    known = [
        value for name in config.measures if name in MEASURES for value in MEASURES[name].values
    ]
    own = dict.fromkeys([*VALUES, *known, *stored_values])
    for name, measure in MEASURES.items():
        if question.value not in measure.values:
            continue
        if question.value not in own:
            raise InputError(f"The value {question.value!r} needs a run with the measure {name}.")
        if measure.reads == "logits" and layers not in (None, (model.layers,)):
            raise InputError(f"{question.value!r} exists only at the last layer. Leave layer out.")
    _require(question.value, own, "value")


def stored_column(name: str, columns: Collection[str]) -> str | None:
    """A file's headers are stored in lower case, and a reserved one with a prefix."""
    spellings = (name, name.lower(), SUPPLIED + name.lower(), name.removeprefix(IN_RESULTS))
    return next((spelling for spelling in spellings if spelling in columns), None)


def _check_predictor(
    name: str, columns: Sequence[str], extras: Callable[[], Iterable[Mapping[str, object]]]
) -> None:
    if (stored := stored_column(name, columns)) is None:
        _require(name, [*columns, *LENGTHS, INITIAL_SIMILARITY], "column")
    elif name != INITIAL_SIMILARITY:
        values = {pair.get(stored) for pair in extras()} - {None}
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
