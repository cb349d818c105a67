"""The graph that a walk's edges make."""

from collections.abc import Iterable, Mapping, Sequence

from nmph_db.config.faults import shown
from nmph_db.config.symbols import FILLER

Neighbours = Mapping[str, Sequence[str]]


def neighbours_of(edges: Iterable[Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """Nodes and their neighbours, in order of first mention. An edge given twice counts once."""
    found: dict[str, dict[str, None]] = {}
    for one, other in edges:
        found.setdefault(one, {})[other] = None
        found.setdefault(other, {})[one] = None
    return {node: tuple(others) for node, others in found.items()}


def distances_from(start: str, neighbours: Neighbours) -> dict[str, int]:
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
