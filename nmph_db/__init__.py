"""An experiment tracker for associative learning in language models. Start with `connect`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nmph_db.errors import (
    ComputeError,
    InputError,
    MissingDataError,
    ModelError,
    NmphError,
    PermissionDeniedError,
    RunNotFoundError,
    SchemaError,
    StoreError,
    StoreFullError,
    StoreUnavailableError,
)
from nmph_db.version import __version__

if TYPE_CHECKING:
    from nmph_db import analysis
    from nmph_db.api.database import Database, connect
    from nmph_db.api.designs import designs
    from nmph_db.api.planning import plan
    from nmph_db.api.run import Run
    from nmph_db.config import Design, Question, RunConfig
    from nmph_db.runner.models import free_model

__all__ = [
    "ComputeError",
    "Database",
    "Design",
    "InputError",
    "MissingDataError",
    "ModelError",
    "NmphError",
    "PermissionDeniedError",
    "Question",
    "Run",
    "RunConfig",
    "RunNotFoundError",
    "SchemaError",
    "StoreError",
    "StoreFullError",
    "StoreUnavailableError",
    "__version__",
    "analysis",
    "connect",
    "designs",
    "free_model",
    "plan",
]

# Imported on first use, so that the command line starts quickly.
_LAZY = {
    "Database": "api.database",
    "connect": "api.database",
    "Run": "api.run",
    "RunConfig": "config",
    "Design": "config",
    "Question": "config",
    "designs": "api.designs",
    "plan": "api.planning",
    "free_model": "runner.models",
    "load_ipython_extension": "repl",
}


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return import_module("nmph_db.analysis")
    if name in _LAZY:
        return getattr(import_module(f"nmph_db.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'nmph_db' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
