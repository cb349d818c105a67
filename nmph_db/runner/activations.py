"""Recompute a trial's hidden vectors, which are too large to store."""

from typing import NamedTuple

from nmph_db.config.grid import fitting, parse_grid
from nmph_db.config.layers import resolve_layer
from nmph_db.errors import InputError
from nmph_db.experiment.prompts import lead_in
from nmph_db.records import Floats
from nmph_db.runner.models import using_model
from nmph_db.store.queries.view import RunView


class Activations(NamedTuple):
    """The hidden vectors at the last cue and the last target, before any standardisation."""

    x: Floats
    y: Floats


def recompute(
    run: RunView, pair_id: int, repetition: int, layer: int | None, device: str | None
) -> Activations:
    pair, config, info = run.pairs(pair_id=[pair_id]), run.config, run.model
    if pair.empty:
        raise InputError(f"{run.name} has no pair {pair_id}. `run.pairs()` lists them.")
    repetition = parse_grid([repetition])[-1]
    if not fitting([repetition], info.max_positions):
        raise InputError(f"{repetition:,} repetitions are beyond {info.name}'s context.")
    layer = resolve_layer(config.layer if layer is None else layer, info.layers)
    from nmph_db.lm.model import finite_array

    tokens = pair[["x_id", "y_id"]].iloc[0].tolist()
    prompt = [*lead_in(info.bos_id, tokens, repetition, "paired"), *tokens]
    last_two = len(prompt) - 2, len(prompt) - 1
    with using_model(info, config.dtype, device) as model:
        reading = model.read_positions(model.ids([prompt]), last_two, [layer])
    return Activations(*finite_array(reading.layers[0][0]))
