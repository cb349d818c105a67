"""Keep Transformers from fetching kernels from the hub: they are code that no run pins.

Where the `kernels` package is installed, some models, such as GPT-Neo and RWKV, ask for them
whatever `use_kernels` says. They go on without them if there are none.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from typing import Any

from transformers.utils.import_utils import is_kernels_available

# The two names under which Transformers calls the one function.
_FETCHERS = {"transformers.integrations.hub_kernels": "get_kernel_hub", "kernels": "get_kernel"}
_is_barred = ContextVar("hub_kernels_barred", default=False)


@contextmanager
def without_hub_kernels() -> Iterator[None]:
    """In this thread and for this while only, so the caller's own models keep their kernels."""
    _guard_fetchers()
    token = _is_barred.set(True)
    try:
        yield
    finally:
        _is_barred.reset(token)


@cache
def _guard_fetchers() -> None:
    for module_name, name in _FETCHERS.items() if is_kernels_available() else ():
        module = import_module(module_name)
        if hasattr(module, name):
            setattr(module, name, _guarded(getattr(module, name)))


def _guarded(fetch: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fetch)
    def guarded(*arguments: Any, **options: Any) -> Any:
        if _is_barred.get():
            raise FileNotFoundError("nmph-db takes no kernel from the hub")
        return fetch(*arguments, **options)

    return guarded
