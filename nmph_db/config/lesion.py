"""How a lesion is written: a list of heads, the highest by a score, or a sham of either."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from nmph_db.config.faults import each_entry, names_in, shown
from nmph_db.config.limits import MAX_ENTRIES
from nmph_db.errors import InputError

SCORES = ("induction", "previous_token")
_HIGHEST = re.compile(rf"({'|'.join(SCORES)}):([1-9][0-9]{{0,5}})")
_SHAM = re.compile(r"sham([2-9]|[1-9][0-9]{1,5})?:")
_HEAD = re.compile(r"([0-9]{1,4})\.([0-9]{1,4})")


class Head(NamedTuple):
    block: int
    head: int

    def __str__(self) -> str:
        return f"{self.block}.{self.head}"


@dataclass(frozen=True)
class Lesion:
    """Either `heads`, or the `count` highest by `score`. A sham takes others in their place.

    `sham` is the number of its draw: 1 for `sham:`, 2 for `sham2:`, and 0 for a real lesion.

    >>> str(Lesion.parse(["6.9", "5.10"])), Lesion.parse("sham:induction:5").count
    ('5.10,6.9', 5)
    """

    count: int
    heads: tuple[Head, ...] = ()
    score: str | None = None
    sham: int = 0

    @classmethod
    def parse(cls, value: object) -> Lesion:
        text = _as_text(value).replace(" ", "")
        prefix = _SHAM.match(text)
        sham, target = (int(prefix[1] or 1), text[prefix.end() :]) if prefix else (0, text)
        if highest := _HIGHEST.fullmatch(target):
            return cls(int(highest[2]), score=highest[1], sham=sham)
        heads = set()
        for part in each_entry(target.split(",", MAX_ENTRIES)):
            if not (match := _HEAD.fullmatch(part)):
                raise InputError(
                    f"the lesion {shown(text)} is not heads such as 5.5,6.9, induction:N, "
                    "previous_token:N, or one of those after sham:, sham2: and so on"
                )
            heads.add(Head(int(match[1]), int(match[2])))
        return cls(len(heads), tuple(sorted(heads)), sham=sham)

    def __str__(self) -> str:
        target = f"{self.score}:{self.count}" if self.score else ",".join(map(str, self.heads))
        return f"{sham_name(self.sham)}:{target}" if self.sham else target

    def is_sham_of(self, real: Lesion) -> bool:
        return bool(self.sham) and replace(self, sham=0) == real

    def check_fits(self, blocks: int, heads: int, model: str) -> None:
        shape = f"{model} has blocks 0 to {blocks - 1}, each with heads 0 to {heads - 1}"
        for head in self.heads:
            if head.block >= blocks or head.head >= heads:
                raise InputError(f"There is no head {head}: {shape}.")
        needed = 2 * self.count if self.sham else self.count
        if needed > blocks * heads:
            raise InputError(f"The lesion {self} needs {needed} heads, and {shape}.")


def sham_name(draw: int) -> str:
    return "sham" if draw == 1 else f"sham{draw}"


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    parts = []
    for head in each_entry(value) if isinstance(value, Iterable) else [value]:
        if isinstance(head, float):  # 5.1 and 5.10 are one number, but two heads
            raise InputError(f'write the head {head} in quotes, as "{head}"')
        parts.append(".".join(names_in(head if isinstance(head, tuple | list) else [head])))
    return ",".join(parts)
