"""`nmph db`: look after the database itself."""

from typing import Annotated

import typer

from nmph_db.cli.common import Db
from nmph_db.store.access import roles, schema
from nmph_db.store.queries.check import check_store

app = typer.Typer(help="Create, upgrade, check and share a store.", no_args_is_help=True)


@app.command()
def upgrade(db: Db = None) -> None:
    """Create a store, or bring it to the current format. A SQLite file is backed up first."""
    print(schema.upgrade(db))


@app.command()
def check(db: Db = None) -> None:
    """Report the schema version, missing or orphaned rows, and stale leases."""
    result = check_store(schema.open_store(db, read_only=True))
    print(result)
    raise typer.Exit(1 if result.problems else 0)


@app.command()
def grant(
    role: Annotated[str, typer.Argument(help="An existing PostgreSQL role.")],
    rights: Annotated[str, typer.Argument(help="reader, member, or none to revoke.")],
    db: Db = None,
) -> None:
    """Set a role's rights on a PostgreSQL store."""
    roles.grant(schema.open_store(db, create=False), role, rights)
    print(f"{role}: {rights}")
