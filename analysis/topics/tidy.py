"""Every trial as one row, for a statistics package of the user's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import Analysis
from nmph_db.analysis.core.checks import names_in
from nmph_db.analysis.core.choices import TIME, Choices
from nmph_db.analysis.core.columns import split_by, users_column
from nmph_db.analysis.core.groups import regrouped
from nmph_db.analysis.core.layers import LayerSet, layer_sets
from nmph_db.analysis.core.result import Result
from nmph_db.analysis.core.snapshot import Snapshot, word_of
from nmph_db.analysis.core.timeline import Timeline, timelines
from nmph_db.analysis.core.values import fetch_values, read_value
from nmph_db.run_prompts import compared_tokens

_OF_PAIR = ["x", "y", "x_word", "y_word", "source", "similarity_group", "initial_similarity"]
_OF_TRIAL = ["condition", "repetition", "phase", "layer"]
_VALUES = ["correct", "target_logprob", "similarity", "delta"]
_COMPARED = {"first": "compared_x", "second": "compared_y", "target": "target"}


def tidy(
    runs: Sequence[Snapshot], choices: Choices, *, condition: str | Iterable[str] | None = None
) -> Result:
    """One row per trial: its words, the pair's own columns, its condition, phase and values.

    The values are `correct` (1 or 0, so that its mean is accuracy), `target_logprob`, `similarity`,
    `delta`, any measures, and `target_rank`. `x` and `y` are the pair's tokens, and `x_word` and
    `y_word` lack the leading space. `compared_x` and `compared_y` are the tokens that the design's
    test compares, `target` is the one that it judges, and `predicted` the model's own choice.
    `x_tokens` and `y_tokens` are the lengths of `x` and `y`. For a target of several tokens,
    `target_rank` and `predicted` are those of its first. Probes are in `run.probes()`.

    Unlike the tests, the table keeps `r = 1`, pairs of a token with itself and balanced pairs.
    `condition` keeps one design or several. Several layers give a row each.

    >>> trials = analysis.tidy(run, condition="paired")
    >>> accuracy = trials.groupby("phase").correct.mean()
    >>> trials.columns[:5].tolist()
    ['run', 'model', 'pair_id', 'x', 'y']
    """
    runs = regrouped(runs, choices.groups)
    asked = None if condition is None else names_in("condition", condition)
    for run in runs:
        lacks.require_conditions(run, asked or ())
    found, result = timelines(runs, choices)
    parts = []
    users: list[str] = []
    for timeline, sets in zip(found, layer_sets(runs, choices.layer), strict=True):
        run = timeline.snapshot
        trials = pd.concat(_trials(timeline, sets, asked or list(run.conditions)))
        ids = trials.pop("predicted_id").astype("int64")
        trials["predicted"] = ids.map(run.run.token_text(ids.unique().tolist()))
        compared = compared_tokens(run.run).set_index(["condition", "pair_id"])[list(_COMPARED)]
        trials = trials.join(compared.rename(columns=_COMPARED), on=["condition", "pair_id"])
        pairs = run.pairs.set_index("pair_id")
        own = {name: users_column(pairs, name) for name in split_by(run.run.extra_columns, [run])}
        pairs = pairs.assign(x_word=word_of(pairs["x"]), y_word=word_of(pairs["y"]))[_OF_PAIR]
        users += own
        trials = trials.join(pairs.assign(**own).join(run.lengths), on="pair_id")
        parts.append(trials.assign(run=run.name, model=run.model.name))
    table = pd.concat(parts).astype({"correct": "int64", "target_rank": "int64"})
    leading = ["run", "model", "pair_id", *_OF_PAIR, *dict.fromkeys(users), *_OF_TRIAL]
    return result.of(table[[*leading, *table.columns.drop(leading)]])


def _trials(
    timeline: Timeline, sets: Sequence[LayerSet], conditions: Sequence[str]
) -> Iterator[pd.DataFrame]:
    run, grid = timeline.snapshot, timeline.grid
    values = list(dict.fromkeys([*_VALUES, *run.measure_values, "target_rank"]))
    for condition in conditions:
        fetch_values(run, values, [n for chosen in sets for n in chosen.layers], condition, True)
        predicted = run.trials("predicted_id", condition)[:, timeline.columns]
        cut = np.nonzero(~np.isnan(predicted) & timeline.whole[:, None])
        trials = {
            "pair_id": run.pairs["pair_id"].to_numpy()[cut[0]],
            "condition": condition,
            "repetition": np.array(grid)[cut[1]],
            "phase": np.array(timeline.phases)[cut[1]],
            "predicted_id": predicted[cut],
        }
        for chosen in sets:
            found = {
                v: read_value(run, v, chosen.layers, condition, grid, True)[cut] for v in values
            }
            yield pd.DataFrame({**trials, "layer": chosen.label, **found})


TIDY = Analysis(
    name="tidy",
    table="tidy",
    title="Every trial",
    section="Models and pairs",
    compute=tidy,
    takes=("layer", "groups", "phase", *TIME),
    entries=(),
)
