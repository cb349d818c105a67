"""The tokens that a stored run's symbols stand for. Nothing here needs the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from nmph_db.config import Design
from nmph_db.config.symbols import FILLER, is_literal, word_number
from nmph_db.config.values import SAID
from nmph_db.experiment.prompts import (
    Binding,
    compared_items,
    items_of_blocks,
    items_of_study,
    items_of_tests,
    prompts,
)
from nmph_db.records import SPACE_MARK
from nmph_db.store.queries import symbols
from nmph_db.store.queries.filters import Names
from nmph_db.store.queries.view import RunView

ROLES = tuple(SAID)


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


def symbol_texts(run: RunView) -> pd.DataFrame:
    """One row for each pair, with the text of each symbol that its designs use.

    `?` has no one text, and quoted text is its own, so neither has a column.
    """
    used = {symbol for design, _, _ in run.conditions.values() for symbol in design.symbols}
    names = [symbol for symbol in used if symbol != FILLER and not is_literal(symbol)]
    names.sort(key=lambda name: (name not in ("x", "y"), word_number(name), len(name), name))
    stored = _stored(run, run.pairs()["pair_id"].tolist())
    ids = {name: [own.tokens.get(name) for own in stored.values()] for name in names}
    texts = run.token_text({item for column in ids.values() for item in column if item is not None})
    columns = {name: [None if i is None else texts[i] for i in ids[name]] for name in names}
    return pd.DataFrame({"pair_id": list(stored), **columns})


def said(run: RunView, conditions: Names = None) -> pd.DataFrame:
    """For each stored trial of some conditions, or of all, the role of its top prediction."""
    trials, designs = run.trials(conditions), run.conditions
    keys = ["condition", "pair_id", "repetition"]
    wrong: dict[int, dict[str, list[_Error]]] = defaultdict(lambda: defaultdict(list))
    errors = trials.loc[~trials["correct"], [*keys, "predicted_id"]]
    for row, condition, pair_id, repetition, predicted in errors.itertuples():
        wrong[pair_id][condition].append(_Error(row, repetition, predicted))
    roles: list[str | None] = ["target" if each else None for each in trials["correct"]]
    blank = replace(blank_binding(run), words=run.filler_ids)
    for pair_id, (tokens, reserved) in _stored(run, list(wrong)).items():
        binding = replace(blank, pair_id=pair_id, tokens=tokens, reserved=reserved)
        for condition, own in wrong[pair_id].items():
            design = designs[condition].design
            if not design.symbols - {FILLER} <= tokens.keys():
                continue  # without its prompt, the role is unknown
            prompt = _Prompt(design, binding, max(error.repetition for error in own))
            for row, repetition, predicted in own:
                roles[row] = prompt.role_of(predicted, repetition)
    return trials[keys].assign(said=pd.Categorical(roles, ROLES))


class _Error(NamedTuple):
    row: int
    repetition: int
    predicted: int


class _Prompt:
    """The items of one pair's prompts in a design, at any repetition up to `longest`."""

    def __init__(self, design: Design, binding: Binding, longest: int) -> None:
        self._design = design
        self._blocks = items_of_blocks(design, binding, longest)
        self._test = items_of_tests(design, binding)[0]
        self._target = compared_items(design, binding)[1]
        symbols = design.symbols - {FILLER}
        self._quoted = {binding.tokens[s] for s in symbols if is_literal(s)}
        self._quoted -= {binding.tokens[s] for s in symbols if not is_literal(s)}
        # The target follows its cue, and any quoted text after that.
        stop = design.compared_places[1] if len(design.tests) == 1 else len(self._test)
        cues = [place for place in range(stop) if not is_literal(design.tests[0][place])]
        self._cue = self._test[max(cues, default=0) : stop]
        self._begun_by = defaultdict(set)
        for item in {*self._test}.union(*self._blocks):
            self._begun_by[binding.spell([item])[0]].add(item)

    def role_of(self, predicted: int, repetition: int) -> str:
        """Of a prediction that is not correct."""
        if predicted not in self._begun_by:
            return "other"
        study: list[int] = []
        for block, items in zip(self._design.study, self._blocks, strict=True):
            study += items[: block.passes(repetition) * block.pass_length]
        begun = self._begun_by[predicted].intersection(study + self._test)
        others = begun - self._quoted - {self._target}
        length = len(self._cue)
        for place in range(length, len(study)) if others and length else ():
            if study[place] in others and study[place - length : place] == self._cue:
                return "rival"
        if others:
            return "studied"
        return "text" if begun & self._quoted else "other"
