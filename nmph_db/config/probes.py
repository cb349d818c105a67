"""The rules for a design's `probe` and `relations`, and the graph that a walk's edges make."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from nmph_db.config.faults import shown
from nmph_db.config.labels import check_label
from nmph_db.config.limits import MAX_PROBED, MAX_RELATIONS
from nmph_db.config.symbols import FILLER, PROBED, is_literal, parse_item, split_symbols

_OUR_RELATIONS = re.compile(r"lag[-+][0-9]+|distance[0-9]+")


def check_probed(probed: Collection[str]) -> None:
    if FILLER in probed:
        raise ValueError("? cannot be probed, since it is another word at each place")
    if repeated := [symbol for symbol, count in Counter(probed).items() if count > 1]:
        raise ValueError(f"probe names {repeated[0]} twice")
    if not 2 <= len(probed) <= MAX_PROBED:
        raise ValueError(
            f"it needs from 2 to {MAX_PROBED} symbols to probe, and has {len(probed):,}. "
            "Quoted text is probed only if probe lists it"
        )


def check_cue(cue: str, probed: Collection[str]) -> None:
    if cue != PROBED and not probed:
        raise ValueError("cue is the wording of a probe, so it needs probe. A test has its own")
    if [symbol for symbol in split_symbols(cue) if not is_literal(symbol)] != [PROBED]:
        raise ValueError(
            f"cue needs one _ for the probed item, among any quoted text, as in \"_ ' is'\", not "
            f"{shown(cue)}"
        )


def check_relations(relations: Mapping[str, Collection[str]], probed: Collection[str]) -> None:
    if relations and not probed:
        raise ValueError("relations needs probe, such as probe = 'all'")
    if len(relations) > MAX_RELATIONS:
        raise ValueError(f"it has more than the limit of {MAX_RELATIONS} relations")
    for name, cells in relations.items():
        if check_label(name, "relation's name") != name.strip() or set(name) & set(",:"):
            raise ValueError(
                f"the relation's name {name!r} cannot hold a comma or a colon, or start or end "
                "with a space"
            )
        if _OUR_RELATIONS.fullmatch(name):
            raise ValueError(f"the name {name!r} is kept for the lags and distances")
        if not cells:
            raise ValueError(f"the relation {name!r} is empty")
        for cell in cells:
            _check_cell(name, cell, probed)


def _check_cell(relation: str, cell: str, probed: Collection[str]) -> None:
    symbols = parse_item(cell)
    if len(symbols) != 2 or symbols[0] == symbols[1]:
        raise ValueError(
            f"the relation {relation!r} needs a cue and another symbol as its response, such as "
            f"'w1 w3', not {shown(cell)}"
        )
    if unprobed := [symbol for symbol in symbols if symbol not in probed]:
        raise ValueError(f"the relation {relation!r} names {unprobed[0]}, which is not probed")


def neighbours_of(edges: Iterable[Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """Nodes and their neighbours, in order of first mention. An edge given twice counts once."""
    found: dict[str, dict[str, None]] = {}
    for one, other in edges:
        found.setdefault(one, {})[other] = None
        found.setdefault(other, {})[one] = None
    return {node: tuple(others) for node, others in found.items()}


def distances_from(start: str, neighbours: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The fewest edges between `start` and each node that it reaches."""
    distances, reached = {start: 0}, [start]
    for node in reached:
        for other in neighbours[node]:
            if other not in distances:
                distances[other] = distances[node] + 1
                reached.append(other)
    return distances


def check_edges(edges: Sequence[Sequence[str]]) -> None:
    for edge in edges:
        if len(edge) != 2 or edge[0] == edge[1] or FILLER in edge:
            raise ValueError(
                f"each item of a walk is an edge between two different symbols other than ?, such "
                f"as 'w1 w2', not {shown(' '.join(edge))}"
            )
    neighbours, start = neighbours_of(edges), edges[0][0]
    reached = distances_from(start, neighbours)
    if apart := [node for node in neighbours if node not in reached]:
        raise ValueError(f"its graph is not connected: no path leads from {start} to {apart[0]}")
