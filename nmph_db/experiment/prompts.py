"""The prompt of each condition, as token ids."""

from collections.abc import Sequence


def lead_in(bos: int, tokens: Sequence[int], repetition: int, condition: str) -> list[int]:
    """What precedes a trial's final `x, y`. `tokens` is `x, y`, then for a control `u, v`."""
    order = {"paired": (0, 1), "novel": (2, 3), "unpaired": (0, 2, 1, 3)}[condition]
    return [bos, *[tokens[index] for index in order] * (repetition - 1)]
