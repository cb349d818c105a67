"""Context managers that clean up wherever Ctrl-C lands.

An interrupt can land in a manager's own `__enter__` or `__exit__`. Its generator then stays
suspended, with any lock that it took, for as long as the traceback is kept. IPython keeps that
until the next error.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial, wraps
from typing import Any, Generic, ParamSpec, TypeVar, cast

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def interruptible(
    function: Callable[Arguments, Generator[Value, None, None]],
) -> Callable[Arguments, AbstractContextManager[Value]]:
    """As `contextmanager`, for `with` statements only. The generator never outlives the block."""

    @wraps(function)
    def manager(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AbstractContextManager[Value]:
        return cast(AbstractContextManager[Value], _Manager(function(*args, **kwargs)))

    return manager


class _Manager(Generic[Value]):
    def __init__(self, generator: Generator[Value, None, None]) -> None:
        self._generator = generator
        self._plain = contextmanager(lambda: generator)()
        self._watch: object = None

    def __enter__(self) -> Value:
        return self._plain.__enter__()

    @property
    def __exit__(self) -> Callable[..., bool | None]:
        """Only the `with` statement holds this, and drops it at its end. No traceback has it."""
        leave = partial(self._leave)
        self._watch = weakref.ref(leave, partial(_close, self._generator))
        return leave

    def _leave(self, *error: Any) -> bool | None:
        handled = self._plain.__exit__(*error)
        self._watch = None  # Python would swallow an interrupt that landed in the callback
        return handled


def _close(generator: Generator[Any, None, None], dropped: object) -> None:
    with suppress(Exception):  # the interrupt is what the caller must see
        generator.close()
