"""The sentences of a methods paragraph that spell a run's designs, lesions and measures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from nmph_db.analysis.data.measures import measures_of
from nmph_db.analysis.data.snapshot import Snapshot
from nmph_db.analysis.results import counted, listing
from nmph_db.config import MEASURES, Design
from nmph_db.config.grid import format_grid
from nmph_db.config.lesion import Lesion

_ABLATIONS = {"mean": "its mean over the scoring prompts", "zero": "zero"}


def design_sentences(snapshot: Snapshot) -> Iterator[str]:
    measured = {
        name: found
        for name in snapshot.conditions
        if (found := ~np.isnan(snapshot.trials(condition=name)[snapshot.own])).any()
    }
    designs = [snapshot.conditions[name].design for name in measured]
    if designs:
        yield "At repetition r, a prompt was BOS, the study and then the test."
    for design, found in zip(designs, measured.values(), strict=True):
        purpose = f" ({design.description})" if design.description else ""
        points = snapshot.grid[np.asarray(found.any(axis=0))]
        tests = listing(f"[{test}]" for test in design.test)
        yield (
            f"The {design.name} condition{purpose} studied [{design.study_text}] and tested "
            f"{tests}, for {counted(int(found.any(axis=1).sum()), 'pair')} at r = "
            f"{format_grid(points)}."
        )
    yield from _notation(designs)
    if any(found[:, 1:].any() for found in measured.values()):
        yield "Change was the similarity at a repetition less that at the same condition's first."
    yield from _measures(snapshot)
    yield from _lesions(snapshot, [design for design in designs if design.lesion])


def _notation(designs: Sequence[Design]) -> Iterator[str]:
    symbols = {symbol for design in designs for symbol in design.symbols}
    drawn = sorted(symbol for symbol in symbols if len(symbol) == 1 and symbol not in "xy?")
    meanings = {
        "a numbered x and y were another pair of the run": any(d.pairs_needed > 1 for d in designs),
        f"{listing(drawn or [''])} stood for a word drawn once for the pair": bool(drawn),
        "? was a word drawn anew at each place": "?" in symbols,
        "a name in braces was the pair's word in that column": any(s[0] == "{" for s in symbols),
        "shuffled items took a new order on each pass": any(
            block.order == "shuffled" for design in designs for block in design.study
        ),
    }
    if used := [meaning for meaning, is_used in meanings.items() if is_used]:
        yield f"In these, {'; '.join(used)}."
    if any(len(design.test) == 1 for design in designs):
        yield (
            "A test compared its last two tokens, and was correct when the last was the model's "
            "top prediction."
        )
    if any(len(design.test) == 2 for design in designs):
        yield (
            "Two tests each followed the study on their own. Their last tokens were compared, and "
            "the trial was correct when the second's was the top prediction after the first."
        )


def _measures(snapshot: Snapshot) -> Iterator[str]:
    for name, values in measures_of(snapshot).items():
        if layers := snapshot.layers_of(values[0]):
            meaning = f": {MEASURES[name].description}" if name in MEASURES else ""
            where = f", at layer {layers[0]} only," if len(layers) == 1 else ""
            yield f"We also recorded{where} {listing(values)}{meaning}."


def _lesions(snapshot: Snapshot, designs: Sequence[Design]) -> Iterator[str]:
    if not snapshot.head_scores.empty:
        yield (
            "We scored each attention head on seeded prompts that repeat a list of words, by its "
            "mean attention in the second copy to the token after the earlier occurrence "
            "(induction) and to the token before (previous_token)."
        )
    for design in designs:
        heads = snapshot.lesions[snapshot.lesions["condition"] == design.name]
        names = [f"{block}.{head}" for block, head in heads[["block", "head"]].to_numpy()]
        yield (
            f"In {design.name}, we silenced {counted(len(names), 'head')}{_choice(design)}, "
            f"replacing each one's output by {_ABLATIONS[design.ablation]}: {listing(names)} "
            "(block.head, from 0)."
        )
    if designs:
        yield "Pairs and groups came from the intact model."


def _choice(design: Design) -> str:
    lesion = Lesion.parse(design.lesion)
    highest = f"the highest by {lesion.score} score"
    if lesion.sham:
        real = highest if lesion.score else listing(lesion.heads)
        return f", drawn by seed as a sham in place of {real}"
    return f", {highest}" if lesion.score else ""
