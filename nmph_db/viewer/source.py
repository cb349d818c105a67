"""The store that is viewed."""

from __future__ import annotations

import threading

from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import open_store


class Source:
    """Opens the store read-only, and again when its SQLite file has been replaced or removed."""

    def __init__(self, target: str | None) -> None:
        self.location = Location.parse(target)
        self._target = target if self.location.path is None else self.location.path
        self._lock = threading.Lock()
        self._file = self._file_now()
        self._store = open_store(self._target, read_only=True)

    @property
    def short_name(self) -> str:
        path, url = self.location.path, self.location.url
        return path.name if path else str(url and url.database)

    def store(self) -> Store:
        """An open connection would go on reading a file that is gone."""
        with self._lock:
            if (file := self._file_now()) != self._file:
                self._store.close()
                self._store, self._file = open_store(self._target, read_only=True), file
            return self._store

    def close(self) -> None:
        self._store.close()

    def _file_now(self) -> tuple[int, int] | None:
        try:
            stat = self.location.path.stat() if self.location.path else None
        except OSError:
            return None
        return (stat.st_dev, stat.st_ino) if stat else None
