"""The sentences of a methods section that spell a run's designs, measures and lesions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from nmph_db.analysis.questions.finding import added_cells
from nmph_db.analysis.questions.sentences import levels_text
from nmph_db.analysis.scores import is_measured
from nmph_db.analysis.snapshot import PAIRED, Snapshot
from nmph_db.analysis.text import listing
from nmph_db.config import MEASURES, Design
from nmph_db.config.design import Block
from nmph_db.config.grid import format_grid
from nmph_db.config.lesion import Lesion
from nmph_db.config.symbols import split_symbols, word_number
from nmph_db.display import counted
from nmph_db.run_prompts import sample_prompts

_ABLATIONS = {"mean": "its mean over the scoring prompts", "zero": "zero"}
_WORD_TOKENS = "the model's tokens of two or more letters, which could be parts of words"
_MOST_TOKENS = 60
_MOST_CELLS = 12


def design_sentences(run: Snapshot) -> Iterator[str]:
    # A lesion's designs repeat an intact one, and have a paragraph of their own.
    designs = [design for design in _described(run) if not _intact(run, design)]
    if not designs:
        return
    opening = "that opening" if run.config.chat or run.config.prefix else "its start token"
    yield f"At repetition r, the model read {opening}, a study, and then a test."
    for design in designs:
        measured = is_measured(run, run.conditions.members(design.name))
        purpose = f" ({design.description})" if design.description else ""
        tested = f"probed with {design.test_text}"
        if not design.probed:
            tested = f"tested on {listing(f'“{test}”' for test in design.test)}"
        yield (
            f"In {design.name}{purpose}, it studied {', then '.join(map(_block, design.blocks))}, "
            f"and was {tested}, for {counted(measured.any(axis=1).sum(), run.unit)} at r = "
            f"{format_grid(run.grid[measured.any()]).replace(',', ', ')}."
        )
        if design.factors:
            yield from _cells(run, design)
        pair_id = measured.index[measured.any(axis=1)][0]
        yield _example(run, design, pair_id, run.grid[measured.loc[pair_id]][:2][-1])
        for name, own in design.relations.items():
            listed = [f"“{cell}”" for cell in own[:_MOST_CELLS]]
            if len(own) > _MOST_CELLS:
                listed.append(f"{len(own) - _MOST_CELLS:,} more")
            yield f"Its relation {name} had the cues and responses {listing(listed)}."
    yield from _symbols(run, designs)
    yield from _tests(run, designs)
    for name, values in run.measures.items():
        if layers := run.stored_layers(values[0]):
            meaning = f": {MEASURES[name].description}" if name in MEASURES else ""
            where = f", at layer {layers[0]} only," if len(layers) == 1 else ""
            yield f"We also recorded{where} {listing(values)}{meaning}."


def _cells(run: Snapshot, design: Design) -> Iterator[str]:
    cells = run.conditions.cells_of(design.name)
    yield (
        f"It had {len(cells)} cells, with a level in the place of each $name: "
        f"{'; '.join(levels_text(run, design.name))}. Every {run.unit} was in every cell."
    )
    if added := added_cells(run, [design.name]):
        yield f"We added {listing(added)} in an extension of the run."
    grids = [run.conditions.designs[cell].grid for cell in cells]
    if any(grid != grids[0] for grid in grids):
        yield f"Cells with shorter prompts went further, up to r = {max(map(max, grids)):,}."


def _described(run: Snapshot) -> list[Design]:
    """The designs that have rows. `paired` is left out where it only came with other designs."""
    asked = {name for each in run.view.stored_questions() for name in each.question.conditions}
    designs = [run.conditions.written(name) for name in run.conditions.listed]
    if run.only_probes:
        designs = [design for design in designs if design.probed]
    elif asked and PAIRED not in asked and not (run.config.follows_the_paper or run.config.lesion):
        designs = [design for design in designs if design.name != PAIRED]
    return [
        design
        for design in designs
        if is_measured(run, run.conditions.members(design.name)).to_numpy().any()
    ]


def _intact(run: Snapshot, design: Design) -> str | None:
    """For a design with a lesion, one that has its prompts and none."""
    for name in run.conditions.listed if design.lesion else ():
        bare = design.model_copy(update={"lesion": None, "ablation": "mean", "name": name})
        if run.conditions.written(name).model_dump() == bare.model_dump():
            return name
    return None


def _block(block: Block) -> str:
    items = listing(f"“{item}”" for item in block.items)
    if block.order == "walk":
        return (
            f"a random walk of {block.pass_length} × {block.times or '(r − 1)'} items on the "
            f"graph with the edges {items}"
        )
    times = "once" if block.times == 1 else f"{block.times or 'r − 1'} times"
    order = " in a new random order each time" if block.order == "shuffled" else ""
    return f"{items} {times}{order}"


def _example(run: Snapshot, design: Design, pair_id: int, repetition: int) -> str:
    cell = design.expanded[len(design.expanded) // 2]
    prompts = sample_prompts(run.view, cell, pair_id, repetition)
    where = f"in {cell.name} " if design.factors else ""
    half, shown = _MOST_TOKENS // 2, []
    for tokens in prompts[:1] if design.probed else prompts:
        kept = tokens if len(tokens) <= _MOST_TOKENS else [*tokens[:half], "…", *tokens[-half:]]
        shown.append("“" + " ".join(kept).replace("\n", "\\n") + "”")
    return f"For example, {where}at r = {repetition}: {listing(shown)}." if shown else ""


def _symbols(run: Snapshot, designs: Sequence[Design]) -> Iterator[str]:
    symbols = {symbol for design in designs for symbol in design.symbols}
    drawn = sorted(symbol for symbol in symbols if len(symbol) == 1 and symbol not in "xy?")
    meanings = ["▁ marks a token's leading space"]
    if any(design.pairs_needed > 1 for design in designs):
        meanings.append("a numbered x and y were another pair of the run")
    if drawn:
        meanings.append(f"{listing(drawn)} stood for a word drawn once for the {run.unit}")
    if any(map(word_number, symbols)):
        meanings.append(f"w1, w2 and so on were different words, drawn once for the {run.unit}")
    if "?" in symbols:
        meanings.append("? was a word drawn at each place, with replacement")
    if any(symbol[0] == "{" for symbol in symbols):
        meanings.append("a name in braces was the pair's word in that column")
    yield f"Here, {'; '.join(meanings)}."
    if fillers := [*drawn, *symbols & {"?"}]:
        source = vocabulary_of(run) if run.view.fills_from_vocabulary else _WORD_TOKENS
        yield f"The words for {listing(fillers)} came from {source}."


def vocabulary_of(run: Snapshot) -> str:
    config, listed = run.config, run.view.row.origin.get("vocabulary_source")
    spaced = ", each with a leading space" if config.as_words else ""
    if listed:
        return f"the words in {PurePath(listed).name}{spaced}"
    if config.as_words:
        return f"the lower-case WordNet lemmas that were one token of the model{spaced}"
    if config.vocabulary == "wordnet":
        return "the model's tokens that spelt a WordNet lemma"
    return _WORD_TOKENS


def _tests(run: Snapshot, designs: Sequence[Design]) -> Iterator[str]:
    if any(len(design.test) == 1 and not design.compare for design in designs):
        yield "A test compared its last two items, and was correct if the model predicted the last."
    for design in (each for each in designs if each.compare):
        first, second = split_symbols(str(design.compare))
        yield (
            f"The test of {design.name} compared {first} with {second}, each at its last place, "
            f"and was correct when {second} was the model's top prediction there."
        )
    if any(len(design.test) == 2 for design in designs):
        yield (
            "Two tests each followed the study on their own. Their last items were compared, and "
            "the trial was correct when the second's was the top prediction after the first."
        )
    if any(design.probed for design in designs):
        yield (
            "Each probed item followed the study on its own, as a cue. For each other probed item, "
            "as a response, we recorded its log-probability after the cue, its share of the "
            "probability of all those responses, and the similarity of the two items' states as "
            "cues. A relation's value was the mean over its cues and responses."
        )
    cells = [cell for design in designs for cell in design.expanded]
    if any(cell.listed_block is not None for cell in cells):
        yield "A lag was the response's place minus the cue's, in the last pass of the list."
    if any(cell.distances for cell in cells):
        yield "A distance was the fewest edges between the cue and the response."
    if len(run.grid) > 1:
        yield "Change was the similarity at a repetition minus that at the design's first."


def lesion_sentences(run: Snapshot) -> Iterator[str]:
    if run.config.scores_heads and not run.view.head_scores().empty:
        yield (
            "We scored each attention head on seeded prompts that repeat a list of words, by its "
            "mean attention in the second copy to the token after the earlier occurrence "
            "(induction) and to the token before (previous token)."
        )
    lesioned = [design for design in _described(run) if design.expanded[0].name in run.lesions]
    for design in lesioned:
        heads, lesion = run.lesions[design.expanded[0].name], Lesion.parse(design.lesion)
        draws = run.conditions.members(design.expanded[0].name)
        prompts = f", on the prompts of {name}" if (name := _intact(run, design)) else ""
        where = f"each of {len(draws)} shams" if len(draws) > 1 else design.name
        choice = f", the highest by {lesion.score} score" if lesion.score else ""
        if lesion.sham:
            choice = ", drawn at random from others in the lesion's blocks or else the nearest"
        named = "" if len(draws) > 1 else f": {listing(heads)} (block.head, from 0)"
        yield (
            f"In {where}{prompts}, we silenced {counted(len(heads), 'head')}{choice}, replacing "
            f"each one's output by {_ABLATIONS[design.ablation]}{named}."
        )
        different = len({frozenset(run.lesions.get(each, ())) for each in draws})
        if different < len(draws):
            sets = counted(different, "different set")
            yield f"These draws gave only {sets} of heads, each counted once."
    if lesioned and not run.only_probes:
        yield "Pairs and groups came from the intact model."
