"""The paragraphs of a methods section that spell a run's designs, lesions and measures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import counted, listing
from nmph_db.analysis.core.values import measures_of
from nmph_db.config import MEASURES, Design
from nmph_db.config.design import Block
from nmph_db.config.grid import format_grid
from nmph_db.config.lesion import Lesion
from nmph_db.run_prompts import sample_prompts

_ABLATIONS = {"mean": "its mean over the scoring prompts", "zero": "zero"}
_MOST_TOKENS = 60


def design_paragraphs(run: Snapshot) -> Iterator[list[str]]:
    measured = {
        name: found
        for name in run.conditions
        if (found := ~np.isnan(run.trials(condition=name))).any()
    }
    designs = [run.conditions[name].design for name in measured]
    if not designs:
        return
    sentences = ["At repetition r, the model read its start token, a study, and then a test."]
    # A lesion's designs are `paired` again, and have a paragraph of their own.
    of_lesion = ["lesioned", *run.config._sham_conditions()] if run.config.lesion else []
    for design in (each for each in designs if each.name not in of_lesion):
        found = measured[design.name]
        purpose = f" ({design.description})" if design.description else ""
        sentences.append(
            f"In {design.name}{purpose}, it studied {', then '.join(map(_block, design.study))}, "
            f"and was tested on {listing(f'“{test}”' for test in design.test)}, for "
            f"{counted(int(found[run.own].any(axis=1).sum()), 'pair')} at r = "
            f"{format_grid(run.grid[np.asarray(found.any(axis=0))]).replace(',', ', ')}."
        )
        pair = int(found.any(axis=1).argmax())
        point = int(run.grid[np.flatnonzero(found[pair])[:2][-1]])
        sentences.append(_sample(run, design, int(run.pairs["pair_id"].iloc[pair]), point))
    sentences += _notation(designs)
    if any(found[:, 1:].any() for found in measured.values()):
        sentences.append(
            "Change was the similarity at a repetition minus that at the design's first."
        )
    yield [*sentences, *_measures(run)]
    yield list(_lesions(run, [design for design in designs if design.lesion]))


def _block(block: Block) -> str:
    items = listing(f"“{item}”" for item in block.items)
    times = "once" if block.times == 1 else f"{block.times or 'r − 1'} times"
    return f"{items} {times}" + " in a new random order each time" * (block.order == "shuffled")


def _sample(run: Snapshot, design: Design, pair_id: int, repetition: int) -> str:
    """A real prompt, or failing that one in symbols."""
    real = (
        sample_prompts(run.run, design, pair_id, repetition)
        if design.length(repetition) < 1000
        else []
    )
    shown = []
    for tokens in real or [prompt.split()[1:] for prompt in design.example(min(repetition, 2))]:
        half = _MOST_TOKENS // 2
        kept = tokens if len(tokens) <= _MOST_TOKENS else [*tokens[:half], "…", *tokens[-half:]]
        shown.append("“" + " ".join(kept).replace("\n", "\\n") + "”")
    return f"For example, at r = {repetition}: {listing(shown)}."


def _notation(designs: Sequence[Design]) -> Iterator[str]:
    symbols = {symbol for design in designs for symbol in design.symbols}
    drawn = sorted(symbol for symbol in symbols if len(symbol) == 1 and symbol not in "xy?")
    meanings = {
        "▁ marks a token's leading space": True,
        "a numbered x and y were another pair of the run": any(d.pairs_needed > 1 for d in designs),
        f"{listing(drawn or [''])} stood for a word drawn once for the pair": bool(drawn),
        "? was a word drawn at each place, with replacement": "?" in symbols,
        "a name in braces was the pair's word in that column": any(s[0] == "{" for s in symbols),
    }
    yield f"Here, {'; '.join(meaning for meaning, is_used in meanings.items() if is_used)}."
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


def _measures(run: Snapshot) -> Iterator[str]:
    for name, values in measures_of(run).items():
        if layers := run.layers_of(values[0]):
            meaning = f": {MEASURES[name].description}" if name in MEASURES else ""
            where = f", at layer {layers[0]} only," if len(layers) == 1 else ""
            yield f"We also recorded{where} {listing(values)}{meaning}."


def _lesions(run: Snapshot, designs: Sequence[Design]) -> Iterator[str]:
    if not run.head_scores.empty:
        yield (
            "We scored each attention head on seeded prompts that repeat a list of words, by its "
            "mean attention in the second copy to the token after the earlier occurrence "
            "(induction) and to the token before (previous token)."
        )
    shams = [d.name for d in designs if d.name in run.config._sham_conditions()]
    for design in (each for each in designs if each.name not in shams):
        heads, lesion = run.heads(design.name), Lesion.parse(design.lesion)
        choice = f", the highest by {lesion.score} score" if lesion.score else ""
        prompts = (
            ", on the prompts of paired" if run.config.lesion and design.name == "lesioned" else ""
        )
        yield (
            f"In {design.name}{prompts}, we silenced {counted(len(heads), 'head')}"
            f"{', drawn at random as a sham' if lesion.sham else choice}, replacing each one's "
            f"output by {_ABLATIONS[design.ablation]}: {listing(heads)} (block.head, from 0)."
        )
    if shams:
        own = f": {listing(run.heads(shams[0]))}" if len(shams) == 1 else ""
        yield (
            f"In {'each of ' * bool(shams[1:])}{counted(len(shams), 'sham')}, we silenced as many "
            f"other heads, drawn at random from the same blocks where these had enough{own}."
        )
    if designs:
        yield "Pairs and groups came from the intact model."
