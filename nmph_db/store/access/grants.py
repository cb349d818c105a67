"""Carry a PostgreSQL store's ownership and grants through a migration."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from nmph_db.errors import PermissionDeniedError

# A new table gets the rights of this table, and a new view those of this view.
_PATTERNS = {"r": "similarities", "v": "similarity_details"}
_RELATIONS = """
SELECT oid, relname, relkind FROM pg_class
WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind IN ('r', 'v')
"""
_GRANTS = """
SELECT relname, privilege_type, attname, is_grantable,
       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, LATERAL (
    SELECT NULL::name AS attname, relacl AS acl
    UNION ALL SELECT attname, attacl FROM pg_attribute
    WHERE attrelid = pg_class.oid AND NOT attisdropped
) lists, aclexplode(acl)
WHERE relnamespace = quote_ident(current_schema())::regnamespace AND grantee <> relowner
"""


class Grant(NamedTuple):
    privilege: str
    column: str | None
    may_pass_on: bool
    quoted_role: str


@contextmanager
def keeping_grants(connection: sa.Connection, version_table: str) -> Iterator[None]:
    """Migrate as the store's owner and in its schema, and then give new relations their rights."""
    if not _act_as_owner(connection, version_table):
        yield
        return
    old = connection.exec_driver_sql(_RELATIONS).all()
    grants: dict[str, list[Grant]] = defaultdict(list)
    for relation, *grant in connection.exec_driver_sql(_GRANTS):
        grants[relation].append(Grant(*grant))
    yield
    survivors, old_names = {row.oid for row in old}, {row.relname for row in old}
    for oid, name, kind in connection.exec_driver_sql(_RELATIONS).all():
        if oid in survivors:
            continue
        if name in old_names:  # made anew, as a changed view is
            _give(connection, name, grants[name])
        else:
            _give(connection, name, [g for g in grants[_PATTERNS[kind]] if g.column is None])


def _act_as_owner(connection: sa.Connection, version_table: str) -> bool:
    """Returns False if there is no store yet."""
    store = connection.execute(
        sa.text(
            "SELECT relnamespace::regnamespace::text AS schema, pg_get_userbyid(relowner) AS owner,"
            " pg_has_role(relowner, 'MEMBER') AS allowed FROM pg_class"
            " WHERE relname = :name AND pg_table_is_visible(oid)"
        ),
        {"name": version_table},
    ).first()
    if store is None:
        return False
    if not store.allowed:
        raise PermissionDeniedError(f"Only the store's owner, {store.owner}, can upgrade it.")
    for setting, value in (("search_path", store.schema), ("role", store.owner)):
        connection.execute(sa.select(sa.func.set_config(setting, value, True)))
    return True


def _give(connection: sa.Connection, relation: str, grants: list[Grant]) -> None:
    for grant in grants:
        column = f" ({_quoted(grant.column)})" if grant.column else ""
        option = " WITH GRANT OPTION" if grant.may_pass_on else ""
        statement = f"GRANT {grant.privilege}{column} ON {_quoted(relation)} TO {grant.quoted_role}"
        connection.exec_driver_sql(statement + option, execution_options={"no_parameters": True})


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
