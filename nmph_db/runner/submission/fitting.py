"""Fit a run's options and designs to its model, and refuse what is beyond it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from nmph_db.config import PAIRED, Condition, Design, ResolvedConfig, RunConfig
from nmph_db.config.grid import LONG_GRID
from nmph_db.config.layers import resolve_layer
from nmph_db.config.lesion import Lesion
from nmph_db.config.limits import MAX_PAIRS_IN_A_DESIGN, MAX_PROBE_CELLS, MAX_PROMPT_TOKENS
from nmph_db.config.registry import METRICS
from nmph_db.config.room import Room
from nmph_db.config.symbols import FILLER, WORDS, pair_number, word_number
from nmph_db.errors import InputError
from nmph_db.experiment.lesions import SCORING_WORDS
from nmph_db.experiment.symbol_draws import pairs_at_hand
from nmph_db.inputs.items import ItemTable
from nmph_db.records import ModelInfo, PairSymbol, PairTokens, QuotedToken
from nmph_db.store.writing.runs import NewRun

if TYPE_CHECKING:
    from nmph_db.lm.identity import Identity

# A list of pairs is refused for a design if it serves none of this many, spread evenly over it.
_PAIRS_TRIED = 50


def resolve_grid(config: RunConfig, info: ModelInfo, room: Room) -> tuple[int, ...]:
    if config.repetitions != "long":
        return config.grid
    if info.max_positions is None:
        raise InputError(
            f"{info.name} declares no limit on its positions, so 'long' has no end. List the "
            "repetitions, as in 1-10,100,1000."
        )
    return room.fitting(PAIRED, LONG_GRID) or (1,)


def fit_to_model(config: RunConfig, info: ModelInfo, word_count: int, room: Room) -> ResolvedConfig:
    grid = resolve_grid(config, info, room)
    _check_pairs_fit(max(*grid, *config.interference_repetitions), info, room)
    uses_scales = METRICS[config.metric].traits.uses_scales
    if word_count < 2 and (config.interference_sample or uses_scales):
        raise InputError(f"{info.name} has too few word tokens to draw a sample from.")
    resolved = ResolvedConfig.create(
        **dict(config)
        | {"layer": resolve_layer(config.layer, info.layers), "repetitions": grid}
        | {"probe_layers": _probe_layers(config, info)}
        | {"interference_sample": min(config.interference_sample, word_count)}
    )
    conditions = resolved.conditions(room)
    for design in resolved.own_designs:
        _check_prompts(conditions[design.name], info, room)
    return resolved


def _check_pairs_fit(most: int, info: ModelInfo, room: Room) -> None:
    if room.fitting(PAIRED, [most]):
        return
    fitting = room.fitting(PAIRED, range(1, most))
    remedy = f"Use at most {fitting[-1]:,} repetitions, or 'long'." if fitting else "Shorten them."
    raise InputError(
        f"{most:,} {'repetition needs' if most == 1 else 'repetitions need'} "
        f"{room.length(PAIRED, most):,} positions, and {info.name} has {room.positions:,}."
        f"{_what_takes_room(PAIRED, room)} {remedy}"
    )


def _what_takes_room(design: Design, room: Room) -> str:
    causes = [f" The opening, with the prefix, takes {room.opening:,}."] if room.opening > 1 else []
    if (longest := room.longest_item(design)) > 1:
        causes.append(f" The longest item has {longest} tokens.")
    return "".join(causes)


def _probe_layers(config: RunConfig, info: ModelInfo) -> list[int]:
    if config.probe_layers == "all":
        return list(range(info.layers + 1))
    return sorted({resolve_layer(layer, info.layers) for layer in config.probe_layers})


def _check_prompts(condition: Condition, info: ModelInfo, room: Room) -> None:
    design, grid, left_out = condition
    if left_out and len(grid) < 2:
        raise InputError(
            f"The design {design.name!r} needs {room.length(design, left_out[0]):,} positions at "
            f"r = {left_out[0]:,}, and {info.name} has {room.positions:,}."
            f"{_what_takes_room(design, room)} Shorten its study, or add smaller repetitions."
        )
    if (length := room.length(design, grid[-1])) > MAX_PROMPT_TOKENS:
        raise InputError(
            f"The design {design.name!r} has {length:,} tokens at r = "
            f"{grid[-1]:,}, over the limit of {MAX_PROMPT_TOKENS:,}."
        )


def check_pairs_suffice(config: ResolvedConfig, supplied: list[PairTokens]) -> None:
    """Refuse a design that needs more pairs than the run can have."""
    design = max(config.own_designs, key=lambda design: design.pairs_needed, default=PAIRED)
    needed = design.pairs_needed
    if needed == 1:
        return
    if config.searches:
        most = _pairs_sought(config)
        have = f"seeks only {most}. Raise per_group"
    else:
        most = max(pairs_at_hand(pair, supplied, needed, config.seed) for pair in _spread(supplied))
        have = (
            f"has only {most} such pairs. {'Supply more' if config.pairs else 'Raise participants'}"
        )
    if most < needed:
        raise InputError(
            f"The design {design.name!r} needs {needed} pairs that share no token (up to "
            f"x{needed} y{needed}), and the run {have}."
        )


def _pairs_sought(config: ResolvedConfig) -> int:
    return config.per_group * len(config.similarity_groups)


def check_words_suffice(
    config: ResolvedConfig, vocabulary: int, word_tokens: int, fills_from_vocabulary: bool
) -> None:
    """Refuse designs that draw more words than the run's vocabulary or the model has."""
    filling = [design for design in config.own_designs if design.symbols & {FILLER, *WORDS}]
    listing = [design for design in config.own_designs if any(map(word_number, design.symbols))]
    symbols = {symbol for design in listing for symbol in design.symbols}
    needs = {"w1 and up": max(map(word_number, symbols), default=0)}
    if filling and fills_from_vocabulary:
        needs["a to h and ?"] = len(WORDS) + 1
        needs["pairs"] = 2 * max(2, *(design.pairs_needed for design in config.own_designs))
    elif listing:
        needs["pairs"] = 2 + len(list(filter(pair_number, symbols)))
    if vocabulary < sum(needs.values()):
        neediest = max([*listing, *filling], key=lambda each: max(map(word_number, each.symbols)))
        parts = ", ".join(f"{count} for {use}" for use, count in needs.items() if count)
        raise InputError(
            f"The design {neediest.name!r} needs {sum(needs.values())} words of the "
            f"vocabulary ({parts}), and it has {vocabulary}. Give more words."
        )
    for design in () if fills_from_vocabulary else filling:
        if word_tokens <= len(WORDS) + 2 * MAX_PAIRS_IN_A_DESIGN + len(design.symbols):
            raise InputError(f"The model has too few word tokens for the design {design.name!r}.")


def check_factors(config: ResolvedConfig, columns: Sequence[str]) -> None:
    """Results have a column for each factor, beside the `columns` of the pair list."""
    for design in config.designs:
        if taken := [name for name in design.levels if name in columns]:
            raise InputError(
                f"The pairs have a column {taken[0]!r}, so that factor of {design.name!r} needs "
                "another name."
            )


def check_probes(config: ResolvedConfig, room: Room, pairs: int) -> None:
    """Refuse designs with too many cells to store."""
    cells = 0
    for design, grid, _ in config.conditions(room).values():
        cells += len(grid) * len(design.probed) * (len(design.probed) - 1)
    cells *= (_pairs_sought(config) if config.searches else pairs) * len(config.probed_layers)
    if cells > MAX_PROBE_CELLS:
        raise InputError(
            f"The probes would have {cells:,} cells (pairs × repetitions × cues × responses × "
            f"layers), over the limit of {MAX_PROBE_CELLS:,}. Use fewer of those, or several runs."
        )


def _spread(pairs: list[PairTokens]) -> list[PairTokens]:
    return pairs[:: max(1, len(pairs) // _PAIRS_TRIED)]


def check_heads(config: ResolvedConfig, identity: Identity, word_count: int) -> None:
    """Refuse head scores or a lesion that the model cannot have."""
    from nmph_db.lm.heads import heads_per_block

    info, heads = identity.info, heads_per_block(identity)
    positions = 2 * SCORING_WORDS + 1
    if word_count < SCORING_WORDS or (info.max_positions or positions) < positions:
        raise InputError(
            f"Head scores need {SCORING_WORDS} word tokens and {positions} positions, which "
            f"{info.name} does not have."
        )
    for design in (*config.own_designs, *config.lesion_designs()):
        if design.lesion:
            Lesion.parse(design.lesion).check_fits(info.layers, heads, info.name)


def room_of(new: NewRun, items: ItemTable) -> Room:
    """What `RunView.room` will give once the run is stored."""
    meanings = dict.fromkeys(("x", "y", "w"), new.eligible.tolist())
    if new.origin["fills_from_vocabulary"]:
        meanings |= dict.fromkeys(("?", "a"), new.eligible.tolist())
    if not new.config.participants:
        meanings["x"] = [pair.x_id for pair in new.supplied]
        meanings["y"] = [pair.y_id for pair in new.supplied]
    room = Room(new.model.max_positions, len(new.origin["opening"]))
    return room.with_items(items.tokens, meanings | meanings_in(new.symbols))


def meanings_in(rows: Iterable[object]) -> dict[str, list[int]]:
    """The ids behind each quoted text and each `{column}`."""
    meanings = defaultdict(list)
    for row in rows:
        if isinstance(row, QuotedToken | PairSymbol):
            meanings[row.symbol].append(row.token_id)
    return meanings
