"""Give PostgreSQL roles reader or member rights, which the server then enforces."""

import sqlalchemy as sa

from nmph_db.errors import InputError, PermissionDeniedError
from nmph_db.store.access.connection import Store
from nmph_db.store.access.schema import VERSION_TABLE
from nmph_db.store.columns import Base

RIGHTS = ("reader", "member", "none")
_ADVISORY_LOCK = int.from_bytes(b"nmph-acl")
VIEWS = (
    "pair_details",
    "trial_details",
    "similarity_details",
    "interference_details",
    "step_details",
    "measure_details",
    "probe_details",
    "tokens",
)
# No owner, parent or result column is here. Row security keeps `runs` and tags to the owner.
_MEMBER_CHANGES = {
    "runs": "DELETE, UPDATE (config_revision, cancelled_at)",
    "run_tags": "DELETE",
    "tasks": "UPDATE (state, progress, seconds, strikes, result, error, worker_id, lease_token,"
    " lease_expires_at)",
    "workers": "UPDATE (run_id, heartbeat_at, expires_at, stopped_at)",
}


def grant(store: Store, role: str, rights: str) -> None:
    """Set a role's rights to exactly `rights`."""
    if rights not in RIGHTS:
        raise InputError(f"Rights are {', '.join(RIGHTS)}, not {rights!r}.")
    if store.is_sqlite:
        raise InputError("Roles need PostgreSQL. A SQLite store has its file's permissions.")
    with store.write() as connection:
        schema = _check_roles(connection, role)
        # Grants to different roles still rewrite the same rows of PostgreSQL's catalog.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        quote = connection.dialect.identifier_preparer.quote_identifier
        everything = ", ".join([*Base.metadata.tables, *VIEWS, VERSION_TABLE])
        grants = []
        if rights != "none":
            grants += [f"USAGE ON SCHEMA {quote(schema)}", f"SELECT ON {everything}"]
        if rights == "member":
            grants.append(f"INSERT ON {', '.join(Base.metadata.tables)}")
            grants += [f"{change} ON {table}" for table, change in _MEMBER_CHANGES.items()]
        connection.exec_driver_sql(f"REVOKE ALL ON {everything} FROM {quote(role)}")
        for privilege in grants:
            connection.exec_driver_sql(f"GRANT {privilege} TO {quote(role)}")
        _refuse_wider_rights(connection, role, rights)


def _refuse_wider_rights(connection: sa.Connection, role: str, rights: str) -> None:
    """Rights that come through another role, or through PUBLIC, outlast our REVOKE."""
    barred = "UPDATE, DELETE, TRUNCATE" + ("" if rights == "member" else ", INSERT")
    holds = sa.func.has_table_privilege
    for table in sorted(set(Base.metadata.tables) - set(_MEMBER_CHANGES)):
        if connection.scalar(sa.select(holds(role, table, barred))):
            raise InputError(
                f"{role!r} could still change {table}, through another role or PUBLIC, so nothing "
                "was changed. Revoke that first."
            )


def _check_roles(connection: sa.Connection, role: str) -> str:
    """Returns the store's schema. PostgreSQL itself only warns about a grant that does nothing."""
    store = connection.execute(
        sa.text(
            "SELECT nspname, pg_get_userbyid(relowner) AS owner,"
            " pg_has_role(relowner, 'USAGE') AS allowed FROM pg_class"
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass('runs')"
        )
    ).one()
    if not store.allowed:
        raise PermissionDeniedError(f"Only the store's owner, {store.owner}, can grant rights.")
    unbound = connection.scalar(
        sa.text(
            "SELECT rolbypassrls OR pg_has_role(oid, :owner, 'MEMBER')"
            " FROM pg_roles WHERE rolname = :role"
        ),
        {"owner": store.owner, "role": role},
    )
    if unbound is None:
        raise InputError(f"There is no role {role!r}. Make it first, with `createuser --pwprompt`.")
    if unbound:
        raise InputError(
            f"{role!r} is a superuser or acts as the store's owner; no limit binds it."
        )
    return str(store.nspname)
