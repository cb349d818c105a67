"""Turn the drivers' errors into ours, each with its own cause and remedy."""

import sqlite3

from nmph_db.errors import (
    NmphError,
    PermissionDeniedError,
    SchemaError,
    StoreError,
    StoreFullError,
    StoreUnavailableError,
)
from nmph_db.store.access.location import Location

# Lost connections, deadlocks, too many clients, shutdowns, and our own idle timeout.
_PASSING_STATES = ("08", "40", "53300", "57P", "25P03")
# An administrator's cancel, statement_timeout, lock_timeout or transaction_timeout.
_CUT_SHORT_STATES = ("57014", "55P03", "25P04")
_REFUSED_LOGIN = ("authentication failed", "no password supplied", "pg_hba.conf", "does not exist")
_NO_PASSWORD = "\nPut the password in ~/.pgpass, PGPASSWORD or NMPH_DB_URL. A pickle holds none."


def is_driver_error(error: BaseException) -> bool:
    return isinstance(error, sqlite3.Error) or type(error).__module__.startswith("psycopg")


def is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def translate(error: BaseException, location: Location) -> NmphError:
    if isinstance(error, sqlite3.Error):
        return _from_sqlite(error, location)
    return _from_postgresql(error, location)


def _from_sqlite(error: sqlite3.Error, location: Location) -> NmphError:
    code = getattr(error, "sqlite_errorname", "")
    if code == "SQLITE_NOTADB":
        return SchemaError(f"{location} is not a database, and was left untouched.")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StoreFullError(
            f"Cannot write to {location}: {error}. The disk or your quota may be full. What was "
            "committed is safe: free some space, then continue with `nmph resume`."
        )
    if code.startswith("SQLITE_CORRUPT"):
        return StoreError(f"{location} is damaged ({error}). Restore it from a backup.")
    if code.startswith("SQLITE_READONLY"):
        return PermissionDeniedError(f"{location} is open read-only, or cannot be written.")
    if code.startswith("SQLITE_CANTOPEN"):
        return StoreError(f"Cannot open {location}. Check the rights on it and on its folder.")
    if is_busy(error):
        return StoreUnavailableError(f"{location} is locked by another process.")
    return StoreError(f"SQLite refused the statement: {error}")


def _from_postgresql(error: BaseException, location: Location) -> NmphError:
    import psycopg

    state = getattr(error, "sqlstate", None) or ""
    cause = " ".join(str(error).split())
    if state in ("42501", "25006"):
        remedy = " The store's owner sets rights with `nmph db grant`." if state == "42501" else ""
        return PermissionDeniedError(f"PostgreSQL refused: {cause.rstrip('.')}.{remedy}")
    if state == "53100":
        return StoreFullError(f"The server's disk is full: {cause} Free space, then `nmph resume`.")
    if not state and any(sign in cause for sign in _REFUSED_LOGIN):
        remedy = _NO_PASSWORD if "no password supplied" in cause else ""
        return StoreError(f"Cannot log in to {location}: {cause}{remedy}")
    if state in _CUT_SHORT_STATES:
        return StoreUnavailableError(
            f"{location} cut a statement short: {cause.rstrip('.')}. An open transaction may hold "
            "a lock (`pg_stat_activity` lists them), or the server's timeouts may be too short."
        )
    lost = not state and isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
    if lost or state.startswith(_PASSING_STATES):
        return StoreUnavailableError(f"Cannot reach {location}: {cause}")
    return StoreError(f"PostgreSQL refused the statement: {cause}")
