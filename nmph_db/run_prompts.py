"""The tokens that a stored run's symbols stand for. Nothing here needs the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER
from nmph_db.experiment.prompts import (
    Binding,
    compared_items,
    items_of_study,
    items_of_tests,
    prompts,
)
from nmph_db.records import SPACE_MARK
from nmph_db.store.queries import symbols
from nmph_db.store.queries.view import RunView


def blank_binding(run: RunView) -> Binding:
    """All that the bindings of a run's pairs have in common."""
    config = run.config
    readout = config.multi_token or "last"
    return Binding(0, {}, run.opening, config.seed, items=run.item_tokens(), readout=readout)


def read_bindings(
    run: RunView, designs: Sequence[Design], pair_ids: Sequence[int]
) -> list[Binding]:
    """In the order given, leaving out pairs that lack a symbol of any of the designs."""
    return _complete(run, designs, _stored(run, pair_ids))


def _stored(run: RunView, pair_ids: Sequence[int]) -> dict[int, symbols.Symbols]:
    with run.reading() as connection:
        stored = symbols.of_pairs(connection, run.id, pair_ids)
    return {pair_id: stored[pair_id] for pair_id in pair_ids if pair_id in stored}


def _complete(
    run: RunView, designs: Sequence[Design], stored: dict[int, symbols.Symbols]
) -> list[Binding]:
    needed = {s for d in designs for s in (d.symbols - {FILLER}) | symbols.needed_rows(d)}
    words = run.filler_ids if any(FILLER in d.symbols for d in designs) else None
    blank = blank_binding(run)
    return [
        replace(blank, pair_id=pair_id, tokens=tokens, words=words, reserved=reserved)
        for pair_id, (tokens, reserved) in stored.items()
        if needed <= tokens.keys()
    ]


def compared_tokens(run: RunView) -> pd.DataFrame:
    """For each condition and pair, the two items whose states are compared, and the one judged.

    They are the same at every repetition. A pair that lacks a design's symbols has no row for it.
    """
    stored, rows = _stored(run, run.pairs()["pair_id"].tolist()), []
    for name, (design, _, _) in run.conditions.items():
        compared = design.compared
        for binding in () if design.probed else _complete(run, [design], stored):
            rows.append((name, binding.pair_id, *compared, *compared_items(design, binding)))
    columns = ["condition", "pair_id", "first_symbol", "second_symbol", "first", "second"]
    table = pd.DataFrame(rows, columns=columns)
    texts = run.token_text(sorted({*table["first"], *table["second"]}))
    table = table.assign(first=table["first"].map(texts), second=table["second"].map(texts))
    return table.assign(target=table["second"])


def sample_prompts(run: RunView, design: Design, pair_id: int, repetition: int) -> list[list[str]]:
    """One pair's prompts as text, after the opening; none if it lacks a symbol."""
    bindings = read_bindings(run, [design], [pair_id])
    found = [ids[len(b.opening) :] for b in bindings for ids in prompts(design, b, repetition)]
    texts = run.token_text({token for ids in found for token in ids})
    return [[texts.get(token, f"<{token}>") for token in ids] for ids in found]


def prompt_text(run: RunView, design: Design, binding: Binding, repetition: int) -> str:
    """A pair's first prompt, as the text that the model reads."""
    items = [*binding.opening, *items_of_study(design, binding, repetition)]
    items += items_of_tests(design, binding)[0]
    texts = run.token_text(set(items))
    return "".join(texts[item] for item in items).replace(SPACE_MARK, " ")
