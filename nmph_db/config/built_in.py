"""The built-in designs, and how a run's options name designs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from nmph_db.config.design import APART_TESTS, Design, probing_design
from nmph_db.config.factors import require_few_cells
from nmph_db.config.faults import each_entry, shown
from nmph_db.config.lesion import sham_name
from nmph_db.config.limits import MAX_DESIGNS
from nmph_db.config.studies import APART, PROBED_STUDIES, STUDIES
from nmph_db.errors import InputError, did_you_mean

BUILT_IN = {name: Design(name=name, study=study) for name, (study, _) in STUDIES.items()}
PROBING = {name: probing_design(name) for name in PROBED_STUDIES}
PAIRED = BUILT_IN["paired"]
CONTROLS = (BUILT_IN["novel"], BUILT_IN["unpaired"])


def built_in_design(name: str) -> Design:
    return _named(name, {})


def lesion_designs(
    lesion: str | None, ablation: str, shams: int, own: Iterable[Design]
) -> list[Design]:
    """The designs that a run's `lesion` option adds: `lesioned`, and then each sham.

    The same follow for each intact design of the user's `own` that probes, as `serial_lesioned`.
    After the first sham, one whose name is taken by such a design or any other gains a `_`.
    """
    if lesion is None:
        return []
    taken = {design.name: design for design in own}
    probing = {f"{name}_": d for name, d in taken.items() if d.probed and not d.lesion}
    designs = []
    for start, intact in ({"": PAIRED} | probing).items():
        designs.append(_lesioned(intact, f"{start}lesioned", lesion, ablation))
        for draw, name in enumerate(map(sham_name, range(1, shams + 1)), 1):
            sham = _lesioned(intact, start + name, f"{name}:{lesion}", ablation)
            while draw > 1 and taken.get(sham.name, sham) != sham:
                sham = sham.replace(name=f"{sham.name}_")
            designs.append(sham)
    return designs


@lru_cache(maxsize=1024)  # every read of a run lists its conditions
def _lesioned(intact: Design, name: str, lesion: str, ablation: str) -> Design:
    return intact.replace(name=name, lesion=lesion, ablation=ablation)


def listed_designs(value: object) -> list[Any]:
    """The items of a `designs` option, which may be one item or names with commas between."""
    if isinstance(value, Mapping | Design) or not isinstance(value, Iterable):
        return [] if value is None else [value]
    return list(each_entry(value))


def parse_designs(
    value: object, lesion: str | None = None, ablation: str = "mean", shams: int = 1
) -> tuple[Design, ...]:
    """Designs from names, mappings and `Design`s, each once, except those that the run adds."""
    items: list[str | Design] = []
    names = set()
    for entry in listed_designs(value):
        items.append(item := entry if isinstance(entry, str) else defined_design(entry))
        names.add(item if isinstance(item, str) else item.name)
        _require_few(len(names) - 2 - shams)  # the run adds paired, lesioned and the shams itself
    defined = [item for item in items if isinstance(item, Design)]
    always = {d.name: d for d in (PAIRED, *lesion_designs(lesion, ablation, shams, defined))}
    own = {design.name: design for design in defined} | always
    designs = dict(always)
    for item in items:
        design = _named(item, own) if isinstance(item, str) else item
        known = designs.setdefault(design.name, design)
        if design.name.removesuffix(APART) in BUILT_IN:
            known = built_in_design(design.name)
        if known != design:
            raise InputError(
                f"the name {design.name!r} already means {known}, so it cannot also mean "
                f"{design}. Choose another name"
            )
    _require_few(len(designs) - len(always))
    given = tuple(design for name, design in designs.items() if name not in always)
    require_few_cells(sum(len(design.expanded) for design in given if design.factors))
    for cell in (cell for design in designs.values() for cell in design.cell_levels):
        if cell in designs:
            raise InputError(f"{cell!r} names both a design and a cell. Choose another name")
    return given


def _require_few(designs: int) -> None:
    if designs > MAX_DESIGNS:
        raise InputError(f"there are more than the limit of {MAX_DESIGNS}")


def defined_design(item: object) -> Design:
    if isinstance(item, Design):
        return item
    if not isinstance(item, Mapping):
        raise InputError(f"a design is a name, a mapping or a Design, not {shown(item)}")
    return Design(**{str(key): value for key, value in item.items()})


def _named(name: str, own: Mapping[str, Design]) -> Design:
    known = {**PROBING, **own, **BUILT_IN}
    if name in known:
        return known[name]
    tested = {other: design for other, design in known.items() if not design.probed}
    if studied := tested.get(name.removesuffix(APART)):
        return studied.replace(name=name, test=APART_TESTS)
    hint = did_you_mean(name, [*known, *(other + APART for other in tested)])
    raise InputError(
        f"there is no design {name!r}. Built in are {', '.join(BUILT_IN)}, each also with "
        f"{APART} after it, and {', '.join(PROBING)}.{hint}"
    )
