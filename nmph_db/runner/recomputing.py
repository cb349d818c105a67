"""A run's prompts and hidden vectors, which are rebuilt on demand and not stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from nmph_db.config import Design
from nmph_db.config.grid import parse_grid
from nmph_db.display import size
from nmph_db.errors import InputError, MissingDataError, did_you_mean
from nmph_db.experiment import lesions, prompts
from nmph_db.experiment.metrics import Standardized
from nmph_db.experiment.passes import Pass, passes, tokens_each
from nmph_db.experiment.prompts import Binding
from nmph_db.records import Floats
from nmph_db.run_prompts import read_bindings
from nmph_db.runner.models import Placement, using_model
from nmph_db.store.queries.filters import Names, Numbers, listed
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning

if TYPE_CHECKING:
    from torch import Tensor

    from nmph_db.lm.forward import Reduce
    from nmph_db.lm.model import LanguageModel

LABELS = ("condition", "pair_id", "repetition", "layer", "token")
# The share of the free memory that one request may fill, which leaves room to use the result.
MEMORY_SHARE = 0.5


class _Request(NamedTuple):
    design: Design
    bindings: list[Binding]
    grid: Sequence[int]


def prompts_of(run: RunView, pair_id: int, repetition: int, condition: str) -> list[list[int]]:
    design, (binding,), (point,) = _request(run, condition, [pair_id], [repetition])
    return prompts.prompts(design, binding, point)


def vectors(
    run: RunView,
    pair_id: Numbers,
    repetition: Numbers,
    layer: Numbers,
    condition: Names,
    standardized: bool,
    placement: Placement,
) -> pd.DataFrame:
    if standardized not in (True, False):
        raise InputError(f"standardized must be True or False, not {standardized!r}.")
    tested = [name for name, each in run.conditions.items() if not each.design.probed]
    names = tested if condition is None else dict.fromkeys(listed(run.as_cells(condition)))
    requests = [_request(run, name, pair_id, repetition) for name in names]
    if probing := [name for name in names if name not in tested]:
        raise InputError(
            f"Vectors are those of a test's two items, and {probing[0]} probes every item instead. "
            "`run.probes()` has their similarities."
        )
    chosen = run.layer_indexes(layer)
    layers = sorted(set(range(run.model.layers + 1) if chosen is None else chosen))
    counts = [len(request.bindings) * len(request.grid) * len(layers) * 2 for request in requests]
    if not sum(counts):
        raise InputError("No vector was asked for: a list of pairs, layers or the like is empty.")
    _require_room(sum(counts), run.model.hidden_size)
    values = np.empty((sum(counts), run.model.hidden_size), np.float32)
    with using_model(run.model, run.config.dtype, placement, run.opening) as model:
        reduce = _standardizer(run, model) if standardized else _as_they_are
        for request, part in zip(requests, np.split(values, np.cumsum(counts)[:-1]), strict=True):
            shape = len(request.bindings), len(request.grid), len(layers), 2, -1
            _fill(part.reshape(shape), run, model, request, layers, reduce)
    first, *others = (_index_of(request, layers) for request in requests)
    return pd.DataFrame(values, first.append(others), copy=False).rename_axis(columns="dimension")


def _index_of(request: _Request, layers: Sequence[int]) -> pd.MultiIndex:
    design, bindings, grid = request
    first, second = design.compared
    tokens = [first, f"{second} again" if second == first else second]
    pair_ids = [binding.pair_id for binding in bindings]
    return pd.MultiIndex.from_product([[design.name], pair_ids, grid, layers, tokens], names=LABELS)


def _request(run: RunView, condition: str, pair_id: Numbers, repetition: Numbers) -> _Request:
    conditions = run.conditions
    if not isinstance(condition, str) or condition not in conditions:
        raise InputError(
            f"{run.name} has no condition {condition!r}: use {', '.join(conditions)}."
            + did_you_mean(str(condition), conditions)
        )
    design, grid, _ = conditions[condition]
    if repetition is not None:
        grid = tuple(sorted({parse_grid([point])[-1] for point in listed(repetition)}))
        if beyond := set(grid) - set(run.room.fitting(design, grid)):
            at_worst = ", with the longest items" if run.room.longest else ""
            raise InputError(
                f"{min(beyond):,} repetitions are beyond {run.model.name}'s context{at_worst}."
            )
    asked = None if pair_id is None else listed(pair_id)
    pair_ids = run.pairs(pair_id=asked)["pair_id"].tolist()
    if absent := set(asked or ()) - set(pair_ids):
        raise InputError(f"{run.name} has no pair {min(absent)}. `run.pairs()` lists them.")
    bindings = read_bindings(run, [design], pair_ids)
    lacking = set(pair_ids) - {binding.pair_id for binding in bindings}
    if lacking and (asked or not bindings):
        raise MissingDataError(
            f"Pair {min(lacking)} of {run.name} has no {condition} prompt: its symbols have not "
            "been drawn yet, or cannot be. See `run.warnings()`."
        )
    return _Request(design, bindings, grid)


def _require_room(count: int, width: int) -> None:
    import psutil

    needed, free = count * width * 4, psutil.virtual_memory().available
    if needed > MEMORY_SHARE * free:
        raise InputError(
            f"{count:,} vectors of {width:,} dimensions take {size(needed)}, and "
            f"{size(free)} are free, of which they may fill {MEMORY_SHARE:.0%}. Ask for "
            "fewer pairs, repetitions, layers or conditions at a time."
        )


def _as_they_are(layer: int, states: Tensor) -> Tensor:
    return states


def _standardizer(run: RunView, model: LanguageModel) -> Reduce:
    """A run with no stored scales gets those that the standardised metric would have."""
    from nmph_db.experiment.calibration import layer_scales

    scales = planning.layer_scales(run.store, run.id)
    scales = scales or layer_scales(model, run.token_ids("words"), run.config.seed)
    return Standardized(scales, model.device).transform


def _fill(
    values: Floats,
    run: RunView,
    model: LanguageModel,
    request: _Request,
    layers: Sequence[int],
    reduce: Reduce,
) -> None:
    """`values` is pair × repetition × layer × token × dimension."""
    from nmph_db.lm.heads import with_lesion
    from nmph_db.lm.model import finite_array

    design, bindings, grid = request

    def read(one_pass: Pass) -> None:
        points = [grid.index(point) for point in one_pass.grid]

        def store(rows: slice) -> None:
            trees = [one_pass.trials(binding)[0] for binding in bindings[rows]]
            for index, states in enumerate(model.read_trees(trees, layers, reduce).layers):
                if states.shape[-1] != values.shape[-1]:
                    raise InputError(
                        f"Layer {layers[index]} has {states.shape[-1]:,} dimensions, not the "
                        f"model's usual {values.shape[-1]:,}. Leave it out."
                    )
                values[rows, points, index] = finite_array(states.unflatten(1, (-1, 2)))

        longest = max(tokens_each([one_pass.trials(binding)[0]]) for binding in bindings)
        model.in_batches(len(bindings), longest, store)

    heads = planning.lesioned_heads(run.store, run.id)
    outputs = lesions.replacements(design, heads, planning.head_scores(run.store, run.id))
    with_lesion(model, outputs, lambda: list(map(read, passes(model, [design], grid, bindings))))
