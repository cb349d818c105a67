"""The paragraphs of a methods section that spell a run's designs, lesions and measures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from nmph_db.analysis.core.snapshot import Mask, Snapshot
from nmph_db.analysis.core.text import listing
from nmph_db.analysis.core.values import measures_of
from nmph_db.config import MEASURES, Design
from nmph_db.config.design import Block
from nmph_db.config.grid import format_grid
from nmph_db.config.lesion import Lesion
from nmph_db.config.symbols import word_number
from nmph_db.display import counted
from nmph_db.run_prompts import sample_prompts

_ABLATIONS = {"mean": "its mean over the scoring prompts", "zero": "zero"}
_MOST_TOKENS = 60
_MOST_CELLS = 12


def design_paragraphs(run: Snapshot) -> Iterator[list[str]]:
    measured = {name: found for name in run.designs if (found := _measured(run, name)).any()}
    designs = [run.designs[name].design for name in measured]
    designs = [design for design in designs if design.probed or not run.only_probes]
    if not designs:
        return
    opening = "that opening" if len(run.run.opening) > 1 else "its start token"
    sentences = [f"At repetition r, the model read {opening}, a study, and then a test."]
    # A lesion's designs repeat an intact one, and have a paragraph of their own.
    spelt = [each for each in designs if not _intact(each, designs)]
    for design in spelt:
        found = measured[design.name]
        purpose = f" ({design.description})" if design.description else ""
        tests = listing(f"“{test}”" for test in design.test or [""])
        tested = f"probed with {design.test_text}" if design.probed else f"tested on {tests}"
        sentences.append(
            f"In {design.name}{purpose}, it studied {', then '.join(map(_block, design.study))}, "
            f"and was {tested}, for "
            f"{counted(int(found[run.own].any(axis=1).sum()), run.unit)} at r = "
            f"{format_grid(run.grid[np.asarray(found.any(axis=0))]).replace(',', ', ')}."
        )
        pair = int(found.any(axis=1).argmax())
        point = int(run.grid[np.flatnonzero(found[pair])[:2][-1]])
        sentences.append(_sample(run, design, int(run.pairs["pair_id"].iloc[pair]), point))
        sentences += _relations(design)
    sentences += _notation(run, spelt)
    if any(measured[design.name][:, 1:].any() for design in spelt if not design.probed):
        sentences.append(
            "Change was the similarity at a repetition minus that at the design's first."
        )
    yield [*sentences, *_measures(run)]
    yield list(_lesions(run, designs))


def _measured(run: Snapshot, name: str) -> Mask:
    """Pair × repetition."""
    return run.probed[name].measured if name in run.probed else ~np.isnan(run.stored(name))


def _intact(design: Design, designs: Sequence[Design]) -> str | None:
    """For a design with a lesion, one that has its prompts and none."""
    bare = {"lesion": None, "ablation": "mean"}
    same = (d for d in designs if d == design.model_copy(update=bare | {"name": d.name}))
    return next((other.name for other in same), None) if design.lesion else None


def _block(block: Block) -> str:
    items = listing(f"“{item}”" for item in block.items)
    times = "once" if block.times == 1 else f"{block.times or 'r − 1'} times"
    if block.order == "walk":
        return (
            f"a random walk of {block.pass_length} × {block.times or '(r − 1)'} items on the "
            f"graph with the edges {items}"
        )
    return f"{items} {times}" + " in a new random order each time" * (block.order == "shuffled")


def _relations(design: Design) -> Iterator[str]:
    for name, cells in design.relations.items():
        listed = [f"“{cell}”" for cell in cells[:_MOST_CELLS]]
        more = [f"{len(cells) - _MOST_CELLS:,} more"] * (len(cells) > _MOST_CELLS)
        yield f"Its relation {name} had the cues and responses {listing(listed + more)}."


def _sample(run: Snapshot, design: Design, pair_id: int, repetition: int) -> str:
    """A real prompt, or failing that one in symbols."""
    real = (
        sample_prompts(run.run, design, pair_id, repetition)
        if design.length(repetition) < 1000
        else []
    )
    ids = run.run.opening[1:]
    texts, shown = run.run.token_text(ids), []
    if not real:
        repetition = min(repetition, 2)
    prompts = real or [prompt.split()[1:] for prompt in design.example(repetition)]
    for tokens in prompts[: 1 if design.probed else None]:
        kept = [*_shortened([texts[token] for token in ids]), *_shortened(tokens)]
        shown.append("“" + " ".join(kept).replace("\n", "\\n") + "”")
    return f"For example, at r = {repetition}: {listing(shown)}."


def _shortened(tokens: Sequence[str]) -> Sequence[str]:
    half = _MOST_TOKENS // 2
    return tokens if len(tokens) <= _MOST_TOKENS else [*tokens[:half], "…", *tokens[-half:]]


def _notation(run: Snapshot, designs: Sequence[Design]) -> Iterator[str]:
    symbols = {symbol for design in designs for symbol in design.symbols}
    drawn = sorted(symbol for symbol in symbols if len(symbol) == 1 and symbol not in "xy?")
    token = "one of the model's own word tokens, which can be a part of a word,"
    meanings = {
        "▁ marks a token's leading space": True,
        "a numbered x and y were another pair of the run": any(d.pairs_needed > 1 for d in designs),
        f"{listing(drawn or [''])} stood for {token} drawn once for the pair": bool(drawn),
        f"w1, w2 and so on were different words, drawn once for the {run.unit}": any(
            map(word_number, symbols)
        ),
        f"? was {token} drawn at each place, with replacement": "?" in symbols,
        "a name in braces was the pair's word in that column": any(s[0] == "{" for s in symbols),
    }
    yield f"Here, {'; '.join(meaning for meaning, is_used in meanings.items() if is_used)}."
    items = "items" if run.config.multi_token else "tokens"
    if any(len(design.test) == 1 and not design.compare for design in designs):
        yield (
            f"A test compared its last two {items}, and was correct when the last was the model's "
            "top prediction."
        )
    for design in (each for each in designs if each.compare):
        first, second = design.compared
        yield (
            f"The test of {design.name} compared {first} with {second}, each at its last place, "
            f"and was correct when {second} was the model's top prediction there."
        )
    if any(design.probed for design in designs):
        yield (
            "Each probed item followed the study on its own, as a cue. For each other probed item, "
            "as a response, we recorded its log-probability after the cue, its share of the "
            "probability of all those responses, and the similarity of the two items' states as "
            f"cues (at layer {listing(run.config.probed_layers)}). A relation's value was the "
            "mean over its cues and responses."
        )
    if any(design.listed_block is not None for design in designs):
        yield "A lag was the response's place minus the cue's, in the last pass of the list."
    if any(design.distances for design in designs):
        yield "A distance was the fewest edges between the cue and the response."
    if any(len(design.test) == 2 for design in designs):
        yield (
            f"Two tests each followed the study on their own. Their last {items} were compared, "
            "and the trial was correct when the second's was the top prediction after the first."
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
    lesioned = [design for design in designs if design.lesion]
    for design in (each for each in lesioned if not run.is_later_sham(each.name)):
        heads, lesion = run.heads(design.name), Lesion.parse(design.lesion)
        prompts = f", on the prompts of {name}" if (name := _intact(design, designs)) else ""
        shams = [each for each in lesioned if run.shams.get(each.name) == design.name]
        where = f"each of {len(shams)} shams" if shams[1:] else design.name
        choice = f", the highest by {lesion.score} score" if lesion.score else ""
        if lesion.sham:
            choice = (
                ", drawn at random from the others in the lesion's blocks where these had enough"
            )
        named = "" if shams[1:] else f": {listing(heads)} (block.head, from 0)"
        yield (
            f"In {where}{prompts}, we silenced {counted(len(heads), 'head')}{choice}, replacing "
            f"each one's output by {_ABLATIONS[design.ablation]}{named}."
        )
        if (different := len({frozenset(run.heads(each.name)) for each in shams})) < len(shams):
            yield (
                f"These draws gave only {counted(different, 'different set')} of heads, and each "
                "set counted once."
            )
    if lesioned and not run.only_probes:
        yield "Pairs and groups came from the intact model."
