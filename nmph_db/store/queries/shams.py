"""Shams whose draws fell on the same heads, as happens in a model with few of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nmph_db.config import RunConfig
from nmph_db.records import LesionedHead


def repeated_shams(config: RunConfig, heads: Sequence[LesionedHead]) -> Iterator[str]:
    names = defaultdict(list)
    for name in config._sham_conditions():
        if own := frozenset((row.block, row.head) for row in heads if row.condition == name):
            names[own].append(name)
    if alike := [" = ".join(same) for same in names.values() if len(same) > 1]:
        yield (
            f"Some shams silence the same heads ({'; '.join(alike)}), so the "
            f"{sum(map(len, names.values()))} shams count as {len(names)}."
        )
