"""The differences between a run's conditions, each with the question that it answers."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import pandas as pd

from nmph_db.analysis.core import lacks
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.cells import tested_cells
from nmph_db.analysis.core.checks import check_flags, names_in
from nmph_db.analysis.core.choices import TEST, Choices
from nmph_db.analysis.core.drawing import captions, styles
from nmph_db.analysis.core.drawing.canvas import Canvas, shares_scale
from nmph_db.analysis.core.drawing.curves import draw_groups, draw_intervals
from nmph_db.analysis.core.notices import LackError
from nmph_db.analysis.core.observations import have_trials, no_change, require_later_point
from nmph_db.analysis.core.result import Result, in_order
from nmph_db.analysis.core.snapshot import PAIRED, Snapshot
from nmph_db.analysis.core.text import coverage, listing
from nmph_db.analysis.core.timeline import timelines, usual_timeline
from nmph_db.analysis.core.values import called
from nmph_db.analysis.topics.change import CHANGE, group_effects, has_groups, sizes
from nmph_db.config.contrasts import Contrast, of_relations, supported
from nmph_db.config.grid import format_grid
from nmph_db.config.question_relations import OF_PROBES_ALONE
from nmph_db.errors import InputError

_CONTRAST = ["condition", "baseline", "question"]
_STATISTICS = ["n", "mean", "ci_low", "ci_high", "q", "effect", "sem", "t", "df", "p"]
_LAST = ["runs", "identical_share", "repetitions", "similarity_difference", "shams"]


def contrasts_of(run: Snapshot, relations: bool = False) -> list[Contrast]:
    """The first sham stands for all."""
    designs = [own.design for name, own in run.designs.items() if not run.is_later_sham(name)]
    return of_relations(designs) if relations else supported(designs)


def controls_of(run: Snapshot) -> list[str]:
    """The baselines of `paired` that study otherwise, and test in the same way."""
    test = run.conditions[PAIRED].design.test
    against = (c.baseline for c in contrasts_of(run) if c.condition == PAIRED)
    return [name for name in against if run.conditions[name].design.test == test]


def contrasts(
    runs: Sequence[Snapshot], choices: Choices, *, condition: str | None = None
) -> Result:
    """Each contrast that the runs support, with its question: one row per run, phase and contrast.

    `mean` is `condition` minus `baseline`, pair by pair, over all groups and the repetitions that
    both have. One correction covers all contrasts. Naming a `condition` or a `baseline` keeps only
    its contrasts, and naming both gives that one. For change, `similarity_difference` is the same
    difference in similarity itself. With several `shams`, a lesion is tested against their spread.
    Those of relations come with `value="share"` or `"logprob"`, or in a run that only probes.

    >>> table = analysis.contrasts(run, baseline="novel")
    >>> table.question[0]
    'Does seeing the tokens matter, beyond their position?'
    >>> in_accuracy = analysis.contrasts(run, value="correct")
    """
    baseline, choices = choices.baseline, choices.but(condition=PAIRED, baseline=None)
    found, result = timelines(runs, choices)
    having: dict[Contrast, list[Snapshot]] = {}
    for timeline in found:
        require_later_point(timeline, choices)
        run = timeline.snapshot
        own_contrasts = _asked(run, condition, baseline, choices.value)
        asked = {c: [c.condition, run.baselines(c.baseline)[0]] for c in own_contrasts}
        waiting = {
            c: no_change(timeline, own)
            for c, own in asked.items()
            if not have_trials(timeline, own)
        }
        if len(waiting) == len(asked):
            raise next(iter(waiting.values()))
        result.tell(*(error.notice for error in waiting.values()))
        for contrast in (c for c in asked if c not in waiting):
            having.setdefault(contrast, []).append(run)
    parts = []
    for contrast, own in having.items():
        one = choices.but(condition=contrast.condition, baseline=contrast.baseline)
        part = tested_cells(own, one, by_group=False)
        result.tell(*part.notices)
        result.layers |= part.layers
        parts.append(part.table.assign(**contrast._asdict()))
    table = pd.concat(parts, ignore_index=True)
    order = {run.name: place for place, run in enumerate(runs)}
    table = table.sort_values("run", key=lambda names: names.map(order), kind="stable")
    table = choices.criteria.judged(table, table["run"], choices.effects)
    last = [name for name in _LAST if name in table]
    return result.of(
        in_order(table, choices.keys)[[*choices.keys, *_CONTRAST, *_STATISTICS, *last]]
    )


def _asked(
    run: Snapshot, condition: str | None, baseline: str | None, value: str = "delta"
) -> Sequence[Contrast]:
    if not isinstance(condition, str | None):
        raise InputError("condition and baseline each name one design.")
    lacks.require_conditions(
        run, filter(None, [condition, baseline and run.baselines(baseline)[0]])
    )
    unnamed = not (condition or baseline) and (run.only_probes or value in OF_PROBES_ALONE)
    relations = bool(run.relations.keys() & {condition, baseline} or (unnamed and run.relations))
    if not relations and list(run.conditions) == [PAIRED]:
        raise lacks.no_condition(run, lacks.CONTROLS[0])
    every = contrasts_of(run, relations)
    asked = [
        c for c in every if condition in (None, c.condition) and baseline in (None, c.baseline)
    ]
    if asked:
        return asked
    if condition is not None and baseline is not None:
        reverse = [c.question for c in every if (c.baseline, c.condition) == (condition, baseline)]
        question = reverse[0] if reverse else f"Does {condition} differ from {baseline}?"
        return [Contrast(condition, baseline, question)]
    raise InputError(
        f"The contrasts of {run.name!r} are "
        f"{', '.join(f'{c.condition} minus {c.baseline}' for c in every) or 'none'}. "
        "For another, name both its condition and its baseline."
    )


def _draw(canvas: Canvas, result: Result, *, overlay: bool = False) -> None:
    """Each contrast's mean and interval in each phase, in one panel per run.

    `overlay=True` shows the runs together, in one panel per phase.

    >>> figure = analysis.plot_contrasts(run)
    >>> in_accuracy = analysis.plot_contrasts(run, value="correct")
    """
    check_flags(overlay=overlay)
    table, runs, alpha = result.table, captions.by_run(result), result.choices.alpha
    named = {name: captions.with_layer(name, own, result) for name, own in runs.items()}
    shown = list(table[_CONTRAST].drop_duplicates().itertuples(index=False, name=None))
    table = table.assign(place=list(map(shown.index, table[_CONTRAST].itertuples(index=False))))
    if overlay and shares_scale(result) and not result.choices.pool:
        panels, lines, looks = "phase", "run", styles.run_styles(result.runs)
        canvas.legend = {named[name]: looks[name] for name in runs}
    else:
        panels, lines, looks = "run", "phase", styles.PHASE_STYLES
        canvas.legend = captions.phase_legend(table)
    keys = in_order(table, [panels])[panels].unique()
    labels = [textwrap.fill(f"{one} − {other}", 38) for one, other, _ in shown]
    if len(keys) <= 3:  # one row of panels, which share these labels
        labels = [
            f"{text}\n{textwrap.fill(c[2], 38)}" for text, c in zip(labels, shown, strict=True)
        ]
    else:
        canvas.notes += [f"{one} − {other}: {question}" for one, other, question in shown]
    axes = canvas.panels([named.get(key, key) for key in keys], share_y=True)
    for ax, key in zip(axes, keys, strict=True):
        own = table[table[panels] == key].groupby(lines, sort=False)
        draw_intervals(ax, [(cells, looks[str(name)]) for name, cells in own], labels, alpha)
        styles.label(ax, "Difference in " + " − ".join(map(called, result.choices.values)), "")
    rows = len({ax.get_position().y0 for ax in axes})
    canvas.at_least(2.6 + 3.3 * min(len(axes), 3), rows * (0.55 * len(shown) + 0.8) + 0.7)
    canvas.notes += [
        f"Means over all {result.runs[0].unit}s, with uncorrected {coverage(alpha)} intervals. "
        "Each contrast uses the repetitions that its two conditions share.",
        "Against shams, the interval is that of their spread." * ("shams" in table),
        captions.pairs_note(result),
        captions.marker_note(table, result),
    ]


def _say(run: Snapshot) -> Iterator[str]:
    for value in ("delta", "correct") if _has_lesion(run) else ("delta",):
        table = CONTRASTS.kept(run, **({} if value == "delta" else {"value": value})).table
        for (one, other, question), cells in table[table["n"] > 0].groupby(_CONTRAST, sort=False):
            if value == "delta" or run.conditions[str(one)].design.lesion:
                yield f"{question} In {called(value)}, {one} minus {other} is {sizes(cells)}."
    table, controls = CONTRASTS.kept(run).table, controls_of(run)
    yield from disagreements(
        table[(table["condition"] == PAIRED) & table["baseline"].isin(controls)]
    )
    for control in controls:
        with suppress(LackError):
            groups = CHANGE.kept(run, baseline=control)
            effects = group_effects(groups, "end up closer", "end up further apart")
            yield f"Against {control}, {effects}."


def disagreements(controls: pd.DataFrame) -> Iterator[str]:
    """For rows of `paired` against its controls, where some lie significantly on either side."""
    for phase, cells in controls.groupby("phase", sort=False):
        closer, further = (
            cells["baseline"][cells["effect"] == effect]
            for effect in ("integration", "differentiation")
        )
        if len(closer) and len(further):
            yield (
                f"The controls disagree in sign. In {phase}, pairing leaves tokens closer than in "
                f"{listing(closer)}, but further apart than in {listing(further)}."
            )


def _has_lesion(run: Snapshot) -> bool:
    return any(own.design.lesion for own in run.conditions.values())


def _has_designs(run: Snapshot) -> None:
    usual_timeline(run)
    _asked(run, None, None)


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    yield Entry("contrasts", "Contrasts in change of similarity")
    among = [run for run in runs if len(run.conditions) > 1]
    yield Entry("contrasts_in_accuracy", "Contrasts in accuracy", {"value": "correct"}, BOTH, among)


def controls(
    runs: Sequence[Snapshot],
    choices: Choices,
    *,
    condition: str | Iterable[str] | None = None,
    by_group: bool = True,
) -> Result:
    """As `change`, for several conditions side by side, on the trials that they share.

    `condition` lists them; by default they are all that the runs have in common. Each is tested
    against zero. To test their differences, use `contrasts`.

    >>> analysis.controls(run, condition=["paired", "novel"]).condition.unique().tolist()
    ['paired', 'novel']
    """
    check_flags(by_group=by_group)
    common = [name for name in runs[0].conditions if all(name in run.conditions for run in runs)]
    names = common if condition is None else names_in("condition", condition)
    for run in runs if condition is None and len(common) == 1 else ():
        lacks.require_conditions(run, lacks.CONTROLS)
    return tested_cells(runs, choices.but(side_by_side=tuple(names)), by_group, with_distinct=True)


def _draw_controls(canvas: Canvas, result: Result) -> None:
    """Change in each condition, in one panel per run and phase.

    >>> figure = analysis.plot_controls(run)
    """
    captions.by_run(result)
    first = result.runs[0]
    for ax, name, phase, own in canvas.facets(result):
        for condition, cells in own.groupby("condition", sort=False):
            style = styles.condition_style(first, str(condition))
            draw_groups(canvas, ax, result, cells, canvas.legend.setdefault(str(condition), style))
        if points := result.points[name].get(phase):
            span = format_grid(points) if len(points) <= 4 else f"{points[0]} to {points[-1]}"
            styles.title(ax, name, f"{phase} (r = {span})")
    designs = [first.conditions[name].design for name in canvas.legend]
    canvas.notes.append(captions.group_note(result))
    canvas.notes += [f"{each.name}: {each.description}." for each in designs if each.description]


def _has_controls(run: Snapshot) -> None:
    has_groups(run)
    _asked(run, None, None)


CONTRASTS = Analysis(
    name="contrasts",
    table="contrasts",
    title="Contrasts",
    section="Designs",
    compute=contrasts,
    draw=_draw,
    say=_say,
    needs=_has_designs,
    takes=TEST,
    # `condition` is the function's own, and `baseline` can name any design, paired too.
    sets={"condition": ""},
    entries=_entries,
)
CONTROLS = Analysis(
    name="controls",
    table="controls",
    title="Each condition by group",
    section="Controls",
    compute=controls,
    draw=_draw_controls,
    needs=_has_controls,
    takes=[name for name in (*TEST, "groups") if name != "baseline"],
    entries=[
        Entry(
            "controls",
            "Change in paired and in its controls",
            {"condition": [PAIRED, *lacks.CONTROLS]},
        )
    ],
)
