"""Views of runs are computed one at a time, and kept for as long as the runs stay as they are."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from flask import Response, current_app, g, request

from nmph_db.analysis.plots import REGISTERED
from nmph_db.analysis.questions.answers import Answer, answered
from nmph_db.analysis.snapshot import Snapshot
from nmph_db.store.queries.browsing import fingerprint
from nmph_db.viewer.views import View, respond

MOST_BYTES = 100_000_000
MOST_ANSWERED_RUNS = 12

# Matplotlib's settings and Python's warning filters belong to the whole process.
_drawing = threading.Lock()


class Cache:
    """Forgets what was used longest ago."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._kept:
                return None
            self._kept.move_to_end(key)
            return self._kept[key][0]

    def put(self, key: Hashable, value: Any, size: int, room: float) -> None:
        if g.state != _state():  # a worker wrote meanwhile, so the value is of neither state
            return
        with self._lock:
            self._kept[key] = value, size
            while sum(size for _, size in self._kept.values()) > room:
                self._kept.popitem(last=False)


def cached(page: Callable[[], View], *, draws: bool = True) -> Callable[[], Response]:
    """For a page that depends only on its address and on the runs that this names.

    One that never draws has a queue of its own, so that it keeps no other page waiting.
    """
    turn = _drawing if draws else threading.Lock()

    def key() -> Hashable:
        g.state = _state()
        return request.full_path, g.state, tuple(REGISTERED.values())

    @functools.wraps(page)
    def serve() -> Response:
        cache: Cache = current_app.extensions["pages"]
        if not (kept := cache.get(key())):
            with turn:
                if not (kept := cache.get(now := key())):
                    response = respond(page())
                    kept = response.get_data(), list(response.headers)
                    cache.put(now, kept, len(kept[0]), MOST_BYTES)
        return Response(kept[0], headers=kept[1])

    return serve


def kept_answers(runs: Sequence[Snapshot]) -> list[list[Answer]]:
    """Within a cached page. The list, a run's page and its later figures share one computation."""
    cache: Cache = current_app.extensions["answers"]
    key = g.store, g.state, tuple(run.name for run in runs)
    groups: list[list[Answer]] | None = cache.get(key)
    if groups is None:
        cache.put(key, groups := answered(runs), len(runs), MOST_ANSWERED_RUNS)
    return groups


def _state() -> Hashable:
    return fingerprint(g.store, request.args.getlist("name"))
