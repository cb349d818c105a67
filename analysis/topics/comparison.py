"""Differences between runs, pair by pair on the words that they share."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.choices import VALUE, Choices
from nmph_db.analysis.core.doubts import doubts_of, these_shams_only
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas
from nmph_db.analysis.core.drawing.curves import draw_intervals
from nmph_db.analysis.core.estimates import mean_fit
from nmph_db.analysis.core.layers import LayerSet, layer_sets
from nmph_db.analysis.core.list_errors import PART, WORD, widened
from nmph_db.analysis.core.notices import ANALYSE, LackError, Notice, Remedy
from nmph_db.analysis.core.observations import conditions_read, places_of, rows_of_run
from nmph_db.analysis.core.pooling import require_comparable, unlike_framings
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import coverage
from nmph_db.analysis.core.timeline import timelines
from nmph_db.analysis.core.values import called, require_values
from nmph_db.analysis.core.word_errors import WORDS, few_words, numbered
from nmph_db.analysis.topics.change import has_change
from nmph_db.analysis.topics.run_order import AXES, comparisons, series_of
from nmph_db.config.grid import format_grid
from nmph_db.display import counted
from nmph_db.errors import InputError
from nmph_db.records import SPACE_MARK

_COLUMNS = ["n", "mean", "ci_low", "ci_high", "q", "sem", "t", "df", "p"]
_COLUMNS += ["q_by_word", "run_mean", "baseline_mean", "repetitions"]
_OTHER = "other run's "
_FIX_PHASES = Remedy("To fix the phases", ANALYSE, options={"phases": {"consolidation": 2}})


def compare(runs: Sequence[Snapshot], choices: Choices, along: str | None = None) -> Result:
    """Each run minus the first, pair by pair on the words they share: one row per run and phase.

    Words are matched by text, with or without a leading space. Errors are as in `regress`. A phase
    has the repetitions that lie in it in both runs. `along` is `"size"`, `"revision"` or `"dtype"`:
    it sorts the runs, and compares each with the smallest, the earliest or the most precise. With a
    `baseline`, the runs' contrasts are compared.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> again = db.run(run.config.model, "again", pairs=pairs, repetitions="1-3", progress=False)
    >>> table = analysis.compare([run, again], value="accuracy")
    >>> table.run_mean.equals(table.baseline_mean)
    True
    """
    series = series_of(runs, along)
    if unknown := {"level", "layer", "band", "source"} & set(choices.by):
        raise InputError(f"compare splits by repetition or a column, not by {unknown.pop()}.")
    sets = matched_layers(runs, choices)
    result, parts = Result.start(runs, choices), []
    result.layers, keys = places_of(runs, list(sets.values())), ["phase", "layer", *choices.by]
    for first, *others in series:
        for other in others:
            part = _differences(_matched(first, other, sets, result), keys, choices.alpha)
            part = part.assign(run=other.name, baseline_run=first.name)
            if along is not None:
                level = AXES[along].level
                part = part.assign(**{along: level(other), f"baseline_{along}": level(first)})
            parts.append(part)
    leading = ["run", "baseline_run", *([along, f"baseline_{along}"] if along else []), *keys]
    table = in_order(pd.concat(parts, ignore_index=True), ["run", *keys])
    for kind in ("", "_by_word"):
        table[f"q{kind}"] = choices.criteria.corrected(table[f"p{kind}"], table["run"])
    result.tell(*few_words(table), *these_shams_only(runs, choices.baseline))
    return result.of(table[leading + _COLUMNS], along=along)


def _differences(matched: pd.DataFrame, keys: Sequence[str], alpha: float) -> pd.DataFrame:
    """One row per cell, from rows with both runs' values. A pair of words counts once."""
    parts = []
    for key, cell in matched.groupby(list(keys), sort=False, dropna=False):
        named: dict[str, Any] = dict(zip(keys, key, strict=True))
        pairs = cell.groupby(WORDS, as_index=False)[["value", "baseline_value"]].mean().dropna()
        difference = (pairs["value"] - pairs["baseline_value"]).to_numpy()
        fit = mean_fit(difference, numbered(pairs), alpha)
        other = cell.filter(regex=f"^{_OTHER}").rename(columns=lambda n: n.removeprefix(_OTHER))
        fit = widened(fit, cell[WORDS].join(other), cell, alpha)
        parts.append(
            fit.rename(columns={"estimate": "mean", "se": "sem"}).assign(
                **named,
                n=len(pairs),
                run_mean=pairs["value"].mean(),
                baseline_mean=pairs["baseline_value"].mean(),
                repetitions=format_grid(set().union(*cell["points"].unique())),
            )
        )
    return pd.concat(parts, ignore_index=True)


def no_shared_words(first: Snapshot, other: Snapshot) -> LackError:
    pairs = {"pairs": f"run:{first.run.name}"}
    remedy = Remedy("To give its model the same pairs", "run", other.config.model, pairs)
    return lacks.lack(other, f"pair of words in common with {first.name!r}", remedy=remedy)


def matched_layers(runs: Sequence[Snapshot], choices: Choices) -> dict[Snapshot, list[LayerSet]]:
    """Each run's layers, under labels that they all have."""
    for run in runs:
        require_values(run, choices.values)
        lacks.require_conditions(run, conditions_read(run, choices))
    # A prediction comes from the last layer, whichever one a run analyses.
    sets = layer_sets(runs, choices.layer if choices.has_layer else -1, pool=True)
    designs = conditions_read(runs[0], choices)[: len(choices.conditions)]
    require_comparable(runs, designs, sets if choices.has_layer else None)
    return dict(zip(runs, sets, strict=True))


def _matched(
    first: Snapshot, other: Snapshot, sets: dict[Snapshot, list[LayerSet]], result: Result
) -> pd.DataFrame:
    """The trials that both runs have, with `value` and `baseline_value`."""
    choices = result.choices
    found, basis = timelines([first, other], choices)
    if choices.whole_grid and len(grid := sorted(set(found[0].grid) & set(found[1].grid))) > 1:
        found, basis = timelines([first, other], choices.but(repetitions=grid))
    result.grid |= basis.grid
    result.boundaries |= basis.boundaries
    # Only the first run's rows have the user's columns.
    base, own = (
        rows_of_run(timeline, sets[timeline.snapshot], choices.but(by=(*by, "repetition")))
        for timeline, by in zip(found, (choices.by, ()), strict=True)
    )
    result.tell(*basis.notices, *doubts_of(found, choices, base))
    base, own = (rows[choices.identical | ~rows["identical"]] for rows in (base, own))
    shared = base[WORDS].drop_duplicates().merge(own[WORDS].drop_duplicates())
    if shared.empty and not first.reads_pair(choices.conditions):
        why = ". The same vocabulary and seed give the same lists"
        raise lacks.lack(other, f"list of words in common with {first.name!r}", why)
    if shared.empty:
        raise no_shared_words(first, other)
    subject = f"{other.name} and {first.name}"
    result.tell(
        *matching_notices(base, own, shared, subject), *unlike_framings([first, other], subject)
    )
    keys = [*WORDS, "phase", "layer", "points"]
    grouped = own.groupby(keys, sort=False)
    of_lists = grouped[[name for name in own.columns if name.startswith((PART, WORD))]].first()
    values = of_lists.add_prefix(_OTHER).assign(value=grouped["value"].mean()).reset_index()
    matched = base.rename(columns={"value": "baseline_value"}).merge(values, on=keys)
    if matched.empty:
        what = f"later repetition in the same phase as {first.name!r}"
        raise lacks.lack(other, what, remedy=_FIX_PHASES)
    if apart := set().union(*(set(base["points"]) & set(own["points"])) - set(matched["points"])):
        text = f"The comparison leaves out r = {format_grid(apart)}, where their phases differ."
        result.tell(Notice("phases_differ", text, subject, _FIX_PHASES))
    return matched


def matching_notices(
    base: pd.DataFrame, own: pd.DataFrame, shared: pd.DataFrame, subject: str
) -> Iterator[Notice]:
    counts = [len(rows.drop_duplicates(WORDS)) for rows in (own, base)]
    if len(shared) < max(counts):
        text = (
            f"The comparison is on the {counted(len(shared), 'pair')} of words that they share, of "
            f"{counts[0]:,} and {counts[1]:,}."
        )
        yield Notice("some_words_shared", text, subject, facts={"pairs": len(shared)})
    spellings = [rows[[*WORDS, "x", "y"]].drop_duplicates().merge(shared) for rows in (base, own)]
    unlike = pd.concat(spellings).drop_duplicates(["x", "y"], keep=False).drop_duplicates(WORDS)
    if len(unlike):
        text = (
            f"In {counted(len(unlike), 'pair')} only one run gives a word its leading space "
            f"({SPACE_MARK}), which can itself make a difference. Run both with as_words."
        )
        yield Notice("spaces_differ", text, subject, facts={"pairs": len(unlike)})


def _draw(canvas: Canvas, result: Result) -> None:
    """Each run's difference from its baseline, with its interval.

    >>> pairs = run.pairs(source="searched")[["x_id", "y_id"]]
    >>> again = db.run(run.config.model, "again", pairs=pairs, repetitions="1-3", progress=False)
    >>> figure = analysis.plot_compare([run, again], value="accuracy")
    """
    captions.by_run(result)
    table = result.table.assign(place=pd.factorize(result.table["run"])[0])
    along, alpha = result.more["along"], result.choices.alpha

    def named(row: pd.Series[Any], side: str) -> str:
        level = row[f"{side}{along}"] if along else None
        detail = f" ({level:,} parameters)" if along == "size" else f" ({level})" if along else ""
        return textwrap.fill(f"{'− ' if side else ''}{row[f'{side}run']}{detail}", 44)

    rows = [row for _, row in table.drop_duplicates("run").iterrows()]
    labels = [f"{named(row, '')}\n{named(row, 'baseline_')}" for row in rows]
    (ax,) = canvas.panels([captions.with_layer("Runs compared", table, result)])
    phases = in_order(table, ["phase"]).groupby("phase", sort=False)
    draw_intervals(ax, [(own, styles.PHASE_STYLES[str(key)]) for key, own in phases], labels, alpha)
    styles.label(ax, f"{result.choices.label}: difference between runs", "")
    canvas.at_least(6.4, 0.2 * sum(text.count("\n") + 2 for text in labels) + 1.5)
    canvas.legend = captions.phase_legend(table)
    canvas.notes += [
        "Means over the pairs of words and the repetitions that two runs share, with uncorrected "
        f"{coverage(alpha)} intervals.",
        captions.marker_note(table, result),
        captions.pairs_note(result),
    ]


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    for number, (own, options) in enumerate(comparisons(runs) if len(runs) > 1 else (), 1):
        title = f"Difference in {called(options['value'])}, on the same words"
        yield Entry(
            f"compare_{options['value']}_{number}", title, options, BOTH, own, combines=True
        )


COMPARE = Analysis(
    name="compare",
    table="compare",
    title="Differences on the same words",
    section="Runs compared",
    compute=compare,
    draw=_draw,
    needs=has_change,
    takes=(*VALUE, "by", "identical", "correct_only", "alpha", "family"),
    entries=_entries,
    several_runs=True,
)
