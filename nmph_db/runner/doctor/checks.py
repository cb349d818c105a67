"""The checks in their order. One that fails gives its cause, and the others still run."""

from __future__ import annotations

import platform
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from nmph_db import display
from nmph_db.errors import ComputeError, NmphError, PermissionDeniedError
from nmph_db.scratch import scratch_folder
from nmph_db.store.access import schema
from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.queries import catalog
from nmph_db.store.queue import leases
from nmph_db.version import __version__


class Result(NamedTuple):
    name: str
    passed: bool
    detail: str


def examine(db: str | None, device: str | None) -> Iterator[Result]:
    yield _attempt("versions", _versions)
    yield _attempt("store", partial(_store, db))
    usable = _attempt("device", partial(_device, device))
    yield usable
    if not usable.passed:
        return
    from nmph_db.runner.doctor import arithmetic, tiny_models
    from nmph_db.runner.models import without_model

    with scratch_folder(Path(tempfile.gettempdir()), "nmph-doctor-") as folder, without_model():
        for name, (kind, _) in tiny_models.ARCHITECTURES.items():
            comparison = arithmetic.Comparison(name, folder / kind, device)
            for weights in ("full", "compact"):
                yield _attempt(f"{name}, {weights} weights", partial(comparison.make, weights))


def _attempt(name: str, check: Callable[[], str]) -> Result:
    try:
        return Result(name, True, check())
    except NmphError as error:
        return Result(name, False, str(error))
    except Exception as error:  # a broken driver or library can raise anything
        return Result(name, False, f"{type(error).__name__}: {error}")


def _versions() -> str:
    """Each dependency against the versions that the installed package declares."""
    faults = []
    for needed in map(Requirement, metadata.requires("nmph-db") or ()):
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        try:
            installed = metadata.version(needed.name)
        except metadata.PackageNotFoundError:
            faults.append(f"{needed.name} is not installed")
            continue
        if not needed.specifier.contains(installed, prereleases=True):
            faults.append(f"{needed.name} is {installed}, and {needed.specifier} is needed")
    if faults:
        raise ComputeError(f"{'; '.join(faults)}. Install nmph-db again with pip.")
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "transformers"))
    return f"nmph-db {__version__}, Python {platform.python_version()}, {libraries}"


def _store(db: str | None) -> str:
    """A store is neither made nor upgraded."""
    location = Location.parse(db)
    with closing(Store(location)) as store:
        schema.check_place(store)
    with closing(Store(location, read_only=True)) as store:
        version = schema.stored_version(store)
    kind = f"SQLite {sqlite3.sqlite_version}" if location.path else "PostgreSQL"
    if version is None:
        return f"{location} ({kind}) holds no store yet, and the first run will make one"
    if location.path and version != schema.REVISIONS[-1]:
        return f"{location} ({kind}) has the older format {version}; the next run will upgrade it"
    with closing(schema.open_store(db, read_only=bool(location.path), create=False)) as store:
        found = f"{location} ({kind}) has format {version}; runs: {len(catalog.run_names(store))}"
        if location.path is None:
            try:
                leases.require_right_to_work(store)
            except PermissionDeniedError:
                return f"{found}; this role can only read"
    return found


def _device(name: str | None) -> str:
    import torch

    from nmph_db.lm.loading import choose_device, device_label
    from nmph_db.lm.memory import free_memory
    from nmph_db.lm.precision import require_full_precision

    device = choose_device(name)
    require_full_precision(device)
    found = f"{device_label(device)}, with {display.size(free_memory(device))} free"
    if device.type == "cpu" and name in (None, "auto"):
        built = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        return f"{found}; this torch, {built}, finds no GPU"
    return found
