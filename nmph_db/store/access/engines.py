"""SQLAlchemy engines, set up so that transactions mean the same on both databases."""

import json
import os
import sqlite3
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from nmph_db.store.access.location import Location

BUSY_SECONDS = 5.0
to_json = partial(json.dumps, separators=(",", ":"), allow_nan=False)


def create_engine(location: Location, *, writable: bool) -> sa.Engine:
    if location.url is not None:
        return _postgresql_engine(location.url, location.secrets)
    path = Path(str(location))
    return sa.create_engine(
        "sqlite://",
        creator=partial(open_sqlite, path, writable=writable),
        # A connection that takes the file for immutable must not outlive its owner's next write.
        poolclass=sa.QueuePool if os.access(path.parent, os.W_OK) else sa.NullPool,
        json_serializer=to_json,
    )


def open_sqlite(path: Path, *, writable: bool) -> sqlite3.Connection:
    """A connection on which we issue BEGIN ourselves."""
    mode = "rwc" if writable else "ro"
    if not writable and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        mode += "&immutable=1"  # an archived store, beside which no lock file can be made
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.execute("PRAGMA foreign_keys = ON")
    if writable:
        connection.execute("PRAGMA synchronous = FULL")
    return connection


def _postgresql_engine(url: sa.URL, secrets: dict[str, str]) -> sa.Engine:
    import psycopg

    # Client-side binding sends each statement as one message and prepares nothing. That suits
    # PgBouncer, and a client that freezes is always idle in its transaction, which times out.
    arguments: dict[str, Any] = {"cursor_factory": psycopg.ClientCursor, "prepare_threshold": None}
    defaults = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "15"),
        "application_name": os.environ.get("PGAPPNAME", "nmph"),
        "client_encoding": "utf8",
        "keepalives_idle": "30",
        "keepalives_interval": "10",
        "tcp_user_timeout": "120000",  # keepalives do not cover a statement sent to a dead host
    }
    arguments |= {name: value for name, value in defaults.items() if name not in url.query}
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args=arguments,
        pool_pre_ping=True,
        json_serializer=to_json,
        use_native_hstore=False,
    )

    @sa.event.listens_for(engine, "do_connect")
    def add_secrets(dialect: object, record: object, args: object, params: dict[str, Any]) -> None:
        params.update(secrets)

    return engine
