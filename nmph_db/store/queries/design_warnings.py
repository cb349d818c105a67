"""Where a run's designs and shams are not what their names suggest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from nmph_db.config import PAIRED, Design, RunConfig
from nmph_db.records import LesionedHead


def of_run(config: RunConfig, heads: Sequence[LesionedHead]) -> list[str]:
    return [*other_comparisons(config.designs), *repeated_shams(config, heads)]


def other_comparisons(designs: Iterable[Design]) -> Iterator[str]:
    for design in designs:
        if not design.probed and design.compared != PAIRED.compared:
            first, second = design.compared
            yield (
                f"The design {design.name!r} compares {first} with {second}, not x with y, and "
                f"judges the prediction of {second}. In measures such as x_drift and y_drift, "
                f"x stands for {first} and y for {second}."
            )


def repeated_shams(config: RunConfig, heads: Sequence[LesionedHead]) -> Iterator[str]:
    """Draws can fall on the same heads in a model that has few."""
    names = defaultdict(list)
    for name in config.sham_conditions():
        if own := frozenset((row.block, row.head) for row in heads if row.condition == name):
            names[own].append(name)
    if alike := [" = ".join(same) for same in names.values() if len(same) > 1]:
        yield (
            f"Some shams silence the same heads ({'; '.join(alike)}), so the "
            f"{sum(map(len, names.values()))} shams count as {len(names)}."
        )
