"""Where a store is: a SQLite file or a PostgreSQL URL, with the password kept out of sight."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import psutil
import sqlalchemy as sa

from nmph_db.errors import InputError

URL_VARIABLE = "NMPH_DB_URL"
DEFAULT_FILE = "nmph.db"
_NETWORK_FILESYSTEMS = re.compile(
    r"nfs|cifs|smb|afs|afp|lustre|gpfs|beegfs|ceph|gluster|sshfs|panfs|weka|9p|webdav|davfs"
)
# An address whose query has begun, after which an @ no longer ends the password.
_BEFORE_QUERY = re.compile(r"(?:.*@)?[^:/?@]*(?::[0-9]+)?(?:/[^?@]*)?(?=\?\w+=)")
_SECRET_PARAMETERS = ("password", "sslpassword")


@dataclass(frozen=True)
class Location:
    """`path` for SQLite, else `url`. Neither its text nor its pickle holds a password."""

    path: Path | None = None
    url: sa.URL | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def parse(cls, target: str | os.PathLike[str] | None) -> Location:
        """A URL or path; else `$NMPH_DB_URL`; else `./nmph.db`."""
        if target is None:
            target = os.environ.get(URL_VARIABLE) or DEFAULT_FILE
        text = os.fspath(target)
        scheme, separator, rest = text.strip().partition("://")
        if not separator:
            if re.search(r"^postgres(ql)?:|\b(password|dbname)\s*=|:.*@.*/", text):
                raise InputError("Write a server's address as postgresql://user@host/database.")
            return cls._file(text)
        backend = scheme.lower().partition("+")[0]
        if backend == "sqlite":
            if rest and not rest.startswith("/"):
                raise InputError("Write sqlite:///relative.db or sqlite:////absolute.db.")
            return cls._file(rest[1:])
        if backend in ("postgres", "postgresql"):
            return cls._server(rest)
        raise InputError(f"A store is a SQLite file or a postgresql:// URL, not {backend}://.")

    @classmethod
    def _file(cls, text: str) -> Location:
        if text in ("", ":memory:") or "\0" in text:
            raise InputError("A SQLite store needs the name of a file.")
        return cls(path=Path(text).expanduser().resolve())

    @classmethod
    def _server(cls, rest: str) -> Location:
        # The last @ ends the password, so that one with a bare @ or / is still kept whole.
        before_query = _BEFORE_QUERY.match(rest)
        at = rest.rfind("@", 0, before_query.end() if before_query else len(rest))
        user, _, password = rest[: max(at, 0)].partition(":")
        try:
            url = sa.make_url(f"postgresql://{rest[at + 1 :].replace('@', '%40')}")
        except (ValueError, sa.exc.ArgumentError):
            raise InputError(
                "The URL is not of the form postgresql://user:password@host:port/database."
            ) from None
        secrets = {name: str(url.query[name]) for name in _SECRET_PARAMETERS if name in url.query}
        if password:
            secrets["password"] = unquote(password)
        url = url.set(username=unquote(user) or None, host=unquote(url.host or "") or None)
        return cls(url=url.difference_update_query(_SECRET_PARAMETERS), secrets=secrets)

    def __str__(self) -> str:
        """A target that `parse` reads again, without any password."""
        if self.url is None:
            return str(self.path)
        if self.url.host and self.url.host.startswith("/"):  # a socket's folder
            return self.url.set(host=quote(self.url.host, safe="")).render_as_string()
        return self.url.render_as_string()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.path, self.url)

    @property
    def file(self) -> Path:
        """The path of a store that is known to be SQLite's."""
        assert self.path is not None
        return self.path

    @cached_property
    def is_on_network(self) -> bool:
        """Whether this is a SQLite file on a network mount."""
        if self.path is None:
            return False
        mounts = [m for m in psutil.disk_partitions(True) if self.path.is_relative_to(m.mountpoint)]
        nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
        return bool(nearest and _NETWORK_FILESYSTEMS.search(nearest.fstype))


def _unpickle(path: Path | None, url: sa.URL | None) -> Location:
    """The password comes from `$NMPH_DB_URL` if that names the same store, and else from libpq."""
    location = Location(path, url)
    with suppress(InputError):
        if (default := Location.parse(None)) == location and default.secrets:
            return default
    return location
