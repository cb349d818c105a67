"""Views of runs are computed one at a time, and kept for as long as the runs stay as they are."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable

from flask import Response, current_app, g, request

from nmph_db.analysis.core.analysis import ANALYSES
from nmph_db.store.queries.browsing import fingerprint
from nmph_db.viewer.views import View, respond

MOST_BYTES = 100_000_000

# Matplotlib's settings and Python's warning filters belong to the whole process.
_drawing = threading.Lock()


class Cache:
    """Forgets the responses that were used longest ago."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[bytes, list[tuple[str, str]]]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Response | None:
        with self._lock:
            if key not in self._kept:
                return None
            self._kept.move_to_end(key)
            body, headers = self._kept[key]
        return Response(body, headers=headers)

    def put(self, key: Hashable, response: Response) -> None:
        with self._lock:
            self._kept[key] = response.get_data(), list(response.headers)
            while sum(len(body) for body, _ in self._kept.values()) > MOST_BYTES:
                self._kept.popitem(last=False)


def cached(page: Callable[[], View], *, draws: bool = True) -> Callable[[], Response]:
    """For a page that depends only on its address and on the runs that this names.

    One that never draws has a queue of its own, so that it keeps no other page waiting.
    """
    turn = _drawing if draws else threading.Lock()

    @functools.wraps(page)
    def serve() -> Response:
        cache: Cache = current_app.extensions["cache"]
        if response := cache.get(_key()):
            return response
        with turn:
            key = _key()
            if response := cache.get(key):
                return response
            response = respond(page())
            if key == _key():  # else a worker wrote meanwhile, and the page is of neither state
                cache.put(key, response)
        return response

    return serve


def _key() -> Hashable:
    runs = fingerprint(g.store, request.args.getlist("name"))
    return request.full_path, runs, tuple(ANALYSES.values())
