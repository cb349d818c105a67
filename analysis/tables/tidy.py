"""Every trial as one row, for a statistics package of the user's own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd

from nmph_db.analysis import lacks
from nmph_db.analysis.checks import names_in
from nmph_db.analysis.columns import USERS
from nmph_db.analysis.layers import layer_sets
from nmph_db.analysis.result import Result
from nmph_db.analysis.scores import scores
from nmph_db.analysis.selection import OF_TIME, select
from nmph_db.analysis.snapshot import Runs, Snapshot, word_of
from nmph_db.config.question_scope import LENGTHS
from nmph_db.config.symbols import is_column
from nmph_db.run_prompts import compared_tokens, said

_OF_PAIR = ["x", "y", "x_word", "y_word", "source", "similarity_group", "initial_similarity"]
_OF_TRIAL = ["condition", "repetition", "phase", "layer"]
_COMPARED = {"first": "compared_x", "second": "compared_y", "target": "target"}


def tidy(
    runs: Runs, *, condition: str | Iterable[str] | None = None, **choices: Any
) -> pd.DataFrame:
    """One row per trial: its words, the pair's own columns, its condition, phase and values.

    The values are `correct` (1 or 0, so that its mean is accuracy), `target_logprob`, `similarity`,
    `delta`, any measures, and `target_rank`. `x` and `y` are the pair's tokens, and `x_word` and
    `y_word` lack the leading space. `compared_x` and `compared_y` are the tokens that the design's
    test compares, `target` is the one that it judges, and `predicted` the model's own choice.
    `x_tokens` and `y_tokens` are the lengths of `x` and `y`. For a target of several tokens,
    `target_rank` and `predicted` are those of its first. Probes are in `run.probes()`.
    `said` is the role of that choice. Each factor has a column, and so has the word that each other
    symbol stood for, such as `a_word`.

    Unlike the tests, the table keeps `r = 1`, pairs of a token with itself and balanced pairs.
    `condition` keeps one design or several. Several layers give a row each. `choices` are `layer`,
    `groups`, and those of `change` that pick repetitions and phases.

    >>> trials = analysis.tidy(run, condition="paired")
    >>> accuracy = trials.groupby("phase").correct.mean()
    """
    result = Result(*select(runs, choices, ("layer", "groups", "phase", *OF_TIME)))
    names = [] if condition is None else names_in("condition", condition)
    table = pd.concat(_of_run(result, run.with_balanced(), names) for run in result.runs)
    users = [name for name in table.columns if name.startswith(USERS)]
    leading = ["run", "model", "pair_id", *_OF_PAIR, *users, *_OF_TRIAL]
    table = table[[*leading, *table.columns.drop(leading)]]
    return result.publish(table if result.selection.by_phase else table.drop(columns="phase"))


def _of_run(result: Result, run: Snapshot, names: list[str]) -> pd.DataFrame:
    lacks.require_conditions(run, names)
    lacks.require_values(run, ["correct"], names)
    timeline = result.timeline(run)
    stored = [member for name in names for member in run.conditions.members(name)]
    conditions = list(dict.fromkeys(stored)) or run.conditions.with_trials
    values = ["correct", "target_logprob", "similarity", "delta", *run.measure_values]
    values += ["target_rank", "predicted_id"]
    table = pd.concat(
        scores(run, conditions, values, layers).reset_index().assign(layer=label)
        for label, layers in layer_sets([run], result.selection.layer, [run.layer])[0]
    )
    is_whole = table["pair_id"].isin(timeline.pairs) & table["repetition"].isin(timeline.grid)
    table = table[is_whole].dropna(subset="correct")
    table = table.astype(dict.fromkeys(["correct", "target_rank", "predicted_id"], "int64"))
    ids = table.pop("predicted_id")
    table["predicted"] = ids.map(run.view.token_text(ids.unique().tolist()))
    compared = compared_tokens(run.view).set_index(["condition", "pair_id"])[list(_COMPARED)]
    table = table.join(compared.rename(columns=_COMPARED), on=["condition", "pair_id"])
    pairs = run.pairs.assign(x_word=word_of(run.pairs["x"]), y_word=word_of(run.pairs["y"]))
    own = {name: USERS + name for name in run.view.extra_columns if name not in LENGTHS}
    table = table.join(pairs[_OF_PAIR].join(run.columns.rename(columns=own)), on="pair_id")
    roles = said(run.view, conditions).astype({"condition": str, "said": object})
    levels = pd.DataFrame(map(run.conditions.levels_of, conditions), conditions).convert_dtypes()
    table = table.merge(roles, how="left").join(levels, on="condition")
    table = table.assign(**_drawn_words(run, table))
    phase = table["repetition"].map(timeline.phases)
    return table.assign(run=run.name, model=run.model.name, phase=phase)


def _drawn_words(run: Snapshot, table: pd.DataFrame) -> dict[str, pd.Series[str]]:
    """What each symbol stood for, in the rows whose design uses it. The pair's own are left out."""
    texts, words = run.symbol_texts.astype("string"), {}
    symbols = {name: run.conditions.design(name).symbols for name in table["condition"].unique()}
    for symbol in texts.columns:
        if symbol not in ("x", "y") and not is_column(symbol):
            is_used = table["condition"].isin([name for name in symbols if symbol in symbols[name]])
            words[f"{symbol}_word"] = table["pair_id"].map(word_of(texts[symbol])).where(is_used)
    return words
