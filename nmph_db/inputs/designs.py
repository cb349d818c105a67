"""Designs from TOML files, and the items of their quoted text and columns."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nmph_db.config import Design
from nmph_db.config.built_in import listed_designs
from nmph_db.config.symbols import is_column, is_literal, literal_text
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.cells import text_of
from nmph_db.inputs.files import read_toml
from nmph_db.inputs.messages import rows_named, some
from nmph_db.inputs.spelling import KEEP_THEM, Spelling
from nmph_db.records import PairSymbol, QuotedToken, SuppliedPair


def with_files_read(designs: object, folder: Path = Path()) -> list[Any]:
    """The items of a `designs` option, with each TOML file replaced by the designs in it."""
    if isinstance(designs, str) and "," in designs and os.path.isfile(folder / designs):  # noqa: PTH113  (it never raises)
        designs = [designs]
    items = []
    for item in listed_designs(designs):
        if isinstance(item, os.PathLike) or (
            isinstance(item, str) and item.lower().endswith(".toml")
        ):
            items += _read_designs(folder / Path(item).expanduser())
        else:
            items.append(item)
    return items


def _read_designs(path: Path) -> list[Any]:
    document = read_toml(path)
    if "study" in document:  # the file is one design
        return [{"name": path.stem, **document}]
    if others := sorted(set(document) - {"designs"}):
        raise InputError(
            f"{path} has {others[0]!r}, but a file of designs holds only [[designs]] blocks. "
            "Give a run's other options with --config."
        )
    return listed_designs(document["designs"])


class Numbered(NamedTuple):
    """Supplied pairs, with what messages call each: its row in a list, or its pair id."""

    pairs: Sequence[SuppliedPair]
    numbers: Sequence[int]
    unit: str


def spelt_symbols(
    designs: Iterable[Design],
    supplied: Numbered,
    spelling: Spelling,
    revision: int = 0,
    known: Iterable[Design] = (),
) -> tuple[list[QuotedToken | PairSymbol], list[str]]:
    """The item of each quoted text, and of each pair's `{column}`, that `known` designs lack.

    With them come notices of the pairs that `as_words` leaves without one.
    """
    rows: list[QuotedToken | PairSymbol] = []
    notices = []
    done = {symbol for design in known for symbol in design.symbols}
    for design in designs:
        for symbol in sorted(design.symbols - done):
            if is_literal(symbol):
                token_id = _quoted(design, literal_text(symbol), spelling)
                rows.append(QuotedToken(symbol, token_id))
            elif is_column(symbol):
                found, remarks = _column(design, symbol[1:-1], supplied, spelling)
                rows += [PairSymbol(pair_id, symbol, token, revision) for pair_id, token in found]
                notices += [f"The column {symbol[1:-1]!r}: {remark}" for remark in remarks]
        done |= design.symbols
    return rows, notices


def _quoted(design: Design, text: str, spelling: Spelling) -> int:
    found = spelling.tokens.one_token(text) or spelling.tokens.item(text)
    if found is None:
        raise InputError(f"In the design {design.name!r}, {spelling.tokens.explain_item(text)}.")
    return spelling.items.id_of(found)


def _column(
    design: Design, name: str, supplied: Numbered, spelling: Spelling
) -> tuple[list[tuple[int, int]], list[str]]:
    columns = list(supplied.pairs[0].extras) if supplied.pairs else []
    column = name if name in columns else name.strip().lower()  # a file's names are in lower case
    if column not in columns:
        have = f"Its columns are {some(columns)}." if columns else "Supply pairs that have it."
        raise InputError(
            f"The design {design.name!r} uses {{{name}}}, but the run's pairs have no such column. "
            f"{have}{did_you_mean(name, columns)}"
        )
    texts = [text_of(pair.extras[column]) for pair in supplied.pairs]
    spelt, remarks = spelling.spell(filter(None, texts))
    found, forms, unknown = [], [], defaultdict(list)
    for pair, number, text in zip(supplied.pairs, supplied.numbers, texts, strict=True):
        if text and (item := spelling.find(spelt[text])) is not None:
            token_id = spelling.items.id_of(item)
            found.append((pair.pair_id, token_id))
            forms.append([(spelt[text], token_id)])
        else:
            unknown[spelt.get(text, "")].append(number)
    may_skip = spelling.skips or (spelling.as_words and unknown.keys() == {""})
    keep_them = f" {KEEP_THEM}" if unknown.keys() - {""} and not spelling.multi_token else ""
    if unknown and not (may_skip and found):
        remedy = f"The design {design.name!r} needs an item there."
        if not (spelling.skips or spelling.as_words or spelling.multi_token):
            remedy += " Mend them, or start the run with --as-words to leave those pairs out of it."
        remedy += keep_them
        raise spelling.refusal(f"The column {column!r}", unknown, remedy, supplied.unit)
    if lacking := sorted(number for numbers in unknown.values() for number in numbers):
        remarks.append(
            f"{len(lacking):,} of {len(texts):,} pairs have a blank there, or text that "
            f"{spelling.unusable} ({rows_named(lacking, supplied.unit)}), so they lack the designs "
            f"that use it.{keep_them}"
        )
    return found, remarks + spelling.mixed_forms(forms, "words")
