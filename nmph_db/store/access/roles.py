"""PostgreSQL's rights: give them to readers and members, and carry them through an upgrade."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from nmph_db.errors import InputError, PermissionDeniedError
from nmph_db.store.access.connection import Store, execute_verbatim
from nmph_db.store.columns import VERSION_TABLE, Base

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
# A new table gets the rights of this table, and a new view those of this view.
_PATTERNS = {"r": "similarities", "v": "similarity_details"}
_OWNER = f"""
SELECT relnamespace::regnamespace::text AS schema, pg_get_userbyid(relowner) AS owner,
       pg_has_role(relowner, 'MEMBER') AS allowed
FROM pg_class WHERE relname = '{VERSION_TABLE}' AND pg_table_is_visible(oid)
"""
_RELATIONS = """
SELECT oid, quote_ident(relname) AS name, relkind FROM pg_class
WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind IN ('r', 'v')
"""
_GRANTS = """
SELECT quote_ident(relname) AS relation, privilege_type, quote_ident(attname) AS column,
       is_grantable, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
FROM pg_class, LATERAL (
    SELECT NULL::name AS attname, relacl AS acl
    UNION ALL SELECT attname, attacl FROM pg_attribute
    WHERE attrelid = pg_class.oid AND NOT attisdropped
) lists, aclexplode(acl)
WHERE relnamespace = quote_ident(current_schema())::regnamespace AND grantee <> relowner
"""


def grant(store: Store, role: str, rights: str) -> None:
    """Set a role's rights to exactly `rights`."""
    if rights not in RIGHTS:
        raise InputError(f"Rights are {', '.join(RIGHTS)}, not {rights!r}.")
    if store.is_sqlite:
        raise InputError("Roles need PostgreSQL. A SQLite store has its file's permissions.")
    with store.write() as connection:
        schema, owner = act_as_owner(connection, "grant rights")
        _refuse_unbound_role(connection, role, owner)
        # Grants to different roles still rewrite the same rows of PostgreSQL's catalog.
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        grantee = connection.scalar(sa.select(sa.func.quote_ident(role)))
        everything = ", ".join([*Base.metadata.tables, *VIEWS, VERSION_TABLE])
        grants = []
        if rights != "none":
            grants += [f"USAGE ON SCHEMA {schema}", f"SELECT ON {everything}"]
        if rights == "member":
            grants.append(f"INSERT ON {', '.join(Base.metadata.tables)}")
            grants += [f"{change} ON {table}" for table, change in _MEMBER_CHANGES.items()]
        execute_verbatim(connection, f"REVOKE ALL ON {everything} FROM {grantee}")
        for privilege in grants:
            execute_verbatim(connection, f"GRANT {privilege} TO {grantee}")
        _refuse_wider_rights(connection, role, rights)


def _refuse_wider_rights(connection: sa.Connection, role: str, rights: str) -> None:
    """Rights that come through another role, or through PUBLIC, outlast our REVOKE."""
    barred = (
        "UPDATE, DELETE, TRUNCATE" if rights == "member" else "INSERT, UPDATE, DELETE, TRUNCATE"
    )
    holds = sa.func.has_table_privilege
    for table in sorted(set(Base.metadata.tables) - set(_MEMBER_CHANGES)):
        if connection.scalar(sa.select(holds(role, table, barred))):
            raise InputError(
                f"{role!r} could still change {table}, through another role or PUBLIC, so nothing "
                "was changed. Revoke that first."
            )


def _refuse_unbound_role(connection: sa.Connection, role: str, owner: str) -> None:
    unbound = connection.scalar(
        sa.text(
            "SELECT rolbypassrls OR pg_has_role(oid, :owner, 'MEMBER')"
            " FROM pg_roles WHERE rolname = :role"
        ),
        {"owner": owner, "role": role},
    )
    if unbound is None:
        raise InputError(f"There is no role {role!r}. Make it first, with `createuser --pwprompt`.")
    if unbound:
        raise InputError(
            f"{role!r} is a superuser or acts as the store's owner; no limit binds it."
        )


def act_as_owner(connection: sa.Connection, action: str) -> tuple[str, str]:
    """Go on as the store's owner and in its schema. Returns the quoted schema, and the owner."""
    store = connection.exec_driver_sql(_OWNER).one()
    if not store.allowed:
        raise PermissionDeniedError(f"Only the store's owner, {store.owner}, can {action}.")
    for setting, value in (("search_path", store.schema), ("role", store.owner)):
        connection.execute(sa.select(sa.func.set_config(setting, value, True)))
    return store.schema, store.owner


@contextmanager
def keeping_grants(connection: sa.Connection) -> Iterator[None]:
    """Give rights to the tables and views that are made within."""
    old = {oid: name for oid, name, _ in connection.exec_driver_sql(_RELATIONS)}
    grants = defaultdict(list)
    for row in connection.exec_driver_sql(_GRANTS):
        grants[row.relation].append(row)
    yield
    for oid, name, kind in connection.exec_driver_sql(_RELATIONS).all():
        if oid in old:
            continue
        if name in old.values():  # made anew, as a changed view is
            inherited = grants[name]
        else:
            inherited = [row for row in grants[_PATTERNS[kind]] if row.column is None]
        for row in inherited:
            privilege = f"{row.privilege_type} ({row.column})" if row.column else row.privilege_type
            option = " WITH GRANT OPTION" if row.is_grantable else ""
            execute_verbatim(connection, f"GRANT {privilege} ON {name} TO {row.role}{option}")
