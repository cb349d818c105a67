"""Expected errors. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class NmphError(Exception):
    """Base of every expected error."""

    exit_code = 1


class InputError(NmphError, ValueError):
    """An option, file or argument cannot be used."""

    exit_code = 2


class RunNotFoundError(InputError, KeyError):
    """The store has no such run."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would print the message's repr


class ModelError(InputError):
    """A model cannot be found, loaded or used for this run."""


class SchemaError(InputError):
    """The database is missing, foreign, or of another format version."""


class MissingDataError(InputError):
    """A run lacks the rows that an analysis needs."""


class StoreError(NmphError):
    """The database refused or failed an operation."""


class StoreUnavailableError(StoreError):
    """The database cannot be reached now; the same call may work later."""


class StoreFullError(StoreError):
    """The database's disk is full or failing."""


class PermissionDeniedError(StoreError):
    """The store is read-only, or the role lacks the right."""


class ComputeError(NmphError):
    """The model's computation failed, or a run ended with failed work."""


NOT_FINITE = "The model's activations are not finite"


def resuming_can_help(cause: str) -> bool:
    """Whether work that failed may succeed next time. An overflow follows from a run's options."""
    return NOT_FINITE not in cause


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choices, led by a space; empty when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if len(word) > 3 * max(map(len, by_folded), default=0):  # far from all, and slow to compare
        return ""
    near = get_close_matches(word.casefold(), by_folded, n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(repr(by_folded[n]) for n in near)}?" if near else ""
