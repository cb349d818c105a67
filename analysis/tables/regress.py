"""Do the columns of supplied pairs predict learning or change, beyond initial similarity?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nmph_db.analysis.checks import check_flags, names_in
from nmph_db.analysis.columns import USERS, predictor, terms_of
from nmph_db.analysis.notices import Notice
from nmph_db.analysis.observe import observe
from nmph_db.analysis.result import Result, in_order
from nmph_db.analysis.selection import select
from nmph_db.analysis.snapshot import Runs
from nmph_db.analysis.stats.estimate import corrected
from nmph_db.analysis.stats.slopes import fit_slopes, least_squares, start_correlation
from nmph_db.analysis.stats.words import numbered
from nmph_db.analysis.tables.change import cells_of, repetitions_of, sham_notices
from nmph_db.config.question import INITIAL_SIMILARITY
from nmph_db.display import counted

_COLUMNS = ["term", "estimate", "se", "ci_low", "ci_high", "t", "df", "p", "q", "unadjusted"]
_COLUMNS += ["n", "cues", "targets", "start_correlation", "repetitions"]
_ENTANGLED = 0.95


def regress(
    runs: Runs, predictors: str | Iterable[str], *, adjust: bool = True, **choices: Any
) -> pd.DataFrame:
    """Regress a value on columns of the supplied pairs: one row per run, phase and term.

    `predictors` are fitted together. Every pair has `initial_similarity`, and the lengths
    `x_tokens` and `y_tokens`. A text column gives a term for each category. `estimate` is the
    change for one unit of the predictor, at equal initial similarity unless `adjust=False`;
    `unadjusted` is the same without that. `choices` are as in `change`.

    >>> analysis.regress(run, "initial_similarity", value="accuracy")[["phase", "term"]]
      phase                term
    0   all  initial_similarity
    """
    result = observe(*select(runs, choices))
    return result.publish(slope_tests(result, names_in("predictors", predictors), adjust))


def slope_tests(result: Result, names: Sequence[str], adjust: bool) -> pd.DataFrame:
    """It also adds the predictors to the result's rows, which count only if they have them all."""
    check_flags(adjust=adjust)
    selection, adjust = result.selection, adjust and INITIAL_SIMILARITY not in names
    for run in result.runs:
        run.conditions.require_pair(selection.conditions)
    result.tell(*sham_notices(result, over_pairs=True))
    _add_predictors(result, names)
    cell, cells = cells_of(result.rows, selection.keys)
    cells["repetitions"] = repetitions_of(result.rows, cell)
    parts = {}
    for number, rows in result.rows.groupby(cell):
        rows = rows[rows["counted"]]
        parts[number] = _fit(rows, terms(rows, names), adjust, selection.alpha)
        if adjust:
            result.tell(*_entangled(rows, terms(rows, names)))
    table = in_order(cells.join(pd.concat(parts).droplevel(1)), selection.keys)
    result.tell(*untested_slopes(table))
    return table.assign(q=corrected(table["p"]))[[*selection.keys, *_COLUMNS]]


def terms(rows: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """For rows that have been through `slope_tests`."""
    return pd.concat([terms_of(name, rows[USERS + name]) for name in names], axis=1)


def untested_slopes(table: pd.DataFrame) -> Iterator[Notice]:
    for run, own in table[table["p"].isna()].groupby("run", sort=False)["term"].unique().items():
        text = (
            f"The slope on {', '.join(own)} is untested. It needs more cues and targets than "
            "terms, a value that varies, and predictors that each vary over several words."
        )
        yield Notice("untested", text, str(run))


def _add_predictors(result: Result, names: Sequence[str]) -> None:
    rows = result.rows.copy()
    pair, usable = pd.MultiIndex.from_frame(rows[["of_run", "pair_id"]]), rows["counted"].copy()
    for name in names:
        if name == INITIAL_SIMILARITY:
            rows[USERS + name] = rows["initial"]
            continue
        known = pd.concat({run.name: predictor(run, name) for run in result.runs})
        rows[USERS + name] = known.reindex(pair).to_numpy()
        missing = usable & rows[USERS + name].isna()
        rows["counted"] &= ~missing
        for run, count in rows[missing].groupby("of_run")["pair_id"].nunique().items():
            text = f"The regression leaves out {counted(count, 'pair')} with no {name}."
            result.tell(Notice("missing_values", text, str(run)))
    result.rows = rows


def _fit(rows: pd.DataFrame, terms: pd.DataFrame, adjust: bool, alpha: float) -> pd.DataFrame:
    """Each run has its own constant, and its own slope on initial similarity."""
    value, count = rows["value"].to_numpy(), terms.shape[1]
    runs = pd.get_dummies(rows["of_run"], dtype=float).to_numpy()
    # Standard units keep the rank of the design from depending on a column's own.
    spread = terms.std().where(lambda sd: sd > 0, 1.0).to_numpy()
    plain = np.column_stack([(terms - terms.mean()).to_numpy() / spread, runs])
    start = (rows["initial"] - rows["initial"].mean()).to_numpy()
    design = np.column_stack([plain, runs * start[:, None]]) if adjust else plain
    table = fit_slopes(value, design, numbered(rows), alpha)[:count]
    table = table.assign(unadjusted=least_squares(value, plain)[:count])
    scaled = ["estimate", "se", "ci_low", "ci_high", "unadjusted"]
    table[scaled] = table[scaled].div(spread, axis=0)
    return table.assign(
        term=terms.columns,
        n=len(rows),
        cues=rows["x_word"].nunique(),
        targets=rows["y_word"].nunique(),
        start_correlation=start_correlation(rows),
    )


def _entangled(rows: pd.DataFrame, terms: pd.DataFrame) -> Iterator[Notice]:
    for name, term in terms.items():
        varies = min(term.nunique(), rows["initial"].nunique()) > 1
        if varies and abs(correlation := term.corr(rows["initial"])) > _ENTANGLED:
            text = (
                f"The column {name} correlates {correlation:+.2f} with initial similarity, so its "
                "slope at equal initial similarity rests on very small differences."
            )
            yield Notice("entangled", text, rows["run"].iloc[0])
