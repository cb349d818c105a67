"""SQLAlchemy engines, set up so that transactions mean the same on both databases."""

import json
import os
import sqlite3
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from nmph_db.store.access import sqlite_file
from nmph_db.store.access.location import Location

to_json = partial(json.dumps, separators=(",", ":"), allow_nan=False)
# With no limit, since an interrupt can make a pool lose count of its connections.
_POOL: dict[str, Any] = {"poolclass": sa.QueuePool, "max_overflow": -1}


def sqlite_engine(location: Location, *, writable: bool, pooled: bool) -> sa.Engine:
    engine = sa.create_engine(
        "sqlite://",
        creator=partial(sqlite_file.connect, location, writable=writable),
        json_serializer=to_json,
        **(_POOL if pooled else {"poolclass": sa.NullPool}),
    )

    @sa.event.listens_for(engine, "invalidate")
    def release_lock(connection: sqlite3.Connection, record: object, cause: object) -> None:
        """An interrupt closes the connection, which keeps its lock while rows are unread."""
        with suppress(sqlite3.Error):
            connection.rollback()

    return engine


def postgresql_engine(url: sa.URL, secrets: dict[str, str]) -> sa.Engine:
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
        **_POOL,
    )

    @sa.event.listens_for(engine, "do_connect")
    def add_secrets(dialect: object, record: object, args: object, params: dict[str, Any]) -> None:
        params.update(secrets)

    return engine
