"""Designs from TOML files, and the tokens of their quoted words and columns."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from nmph_db.config import Design
from nmph_db.config.built_in import listed_designs
from nmph_db.config.symbols import is_column, is_literal, literal_text
from nmph_db.errors import InputError, did_you_mean
from nmph_db.inputs.cells import text_of
from nmph_db.inputs.tokens import TokenTable
from nmph_db.inputs.toml import read_toml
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


def spelt_symbols(
    designs: Iterable[Design],
    supplied: Sequence[SuppliedPair],
    tokens: TokenTable,
    revision: int = 0,
    known: Iterable[Design] = (),
) -> list[QuotedToken | PairSymbol]:
    """The token of each quoted word, and of each pair's `{column}`, that `known` designs lack."""
    rows: list[QuotedToken | PairSymbol] = []
    done = {symbol for design in known for symbol in design.symbols}
    for design in designs:
        for symbol in sorted(design.symbols - done):
            if is_literal(symbol):
                rows.append(QuotedToken(symbol, _quoted(design, literal_text(symbol), tokens)))
            elif is_column(symbol):
                found = _column(design, symbol[1:-1], supplied, tokens)
                rows += [PairSymbol(pair_id, symbol, token, revision) for pair_id, token in found]
        done |= design.symbols
    return rows


def _quoted(design: Design, text: str, tokens: TokenTable) -> int:
    token_id = tokens.find(text)
    if token_id is None:
        raise InputError(f"In the design {design.name!r}, {tokens.explain(text)}.")
    return token_id


def _column(
    design: Design, name: str, supplied: Sequence[SuppliedPair], tokens: TokenTable
) -> list[tuple[int, int]]:
    columns = list(supplied[0].extras) if supplied else []
    column = name if name in columns else name.strip().lower()  # a file's names are in lower case
    if column not in columns:
        have = f"Its columns are {', '.join(columns)}." if columns else "Supply pairs that have it."
        raise InputError(
            f"The design {design.name!r} uses {{{name}}}, but the run's pairs have no such column. "
            f"{have}{did_you_mean(name, columns)}"
        )
    found, unknown = [], defaultdict(list)
    for pair in supplied:
        text = text_of(pair.extras[column])
        if text and (token_id := tokens.find(text)) is not None:
            found.append((pair.pair_id, token_id))
        else:
            unknown[text].append(pair.pair_id + 1)
    if unknown:
        remedy = f"Replace them: the design {design.name!r} needs one token there for every pair."
        raise tokens.refusal(f"The column {column!r}", unknown, remedy)
    return found
