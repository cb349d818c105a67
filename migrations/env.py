"""Alembic's entry point, for `nmph_db.connect` and for the `alembic` command alike."""

from contextlib import closing

import sqlalchemy as sa
from alembic import context

from nmph_db.errors import NmphError
from nmph_db.store import models  # noqa: F401  (fills the metadata)
from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.access.schema import migrating
from nmph_db.store.columns import VERSION_TABLE, Base
from nmph_db.store.queue import models as queue_models  # noqa: F401  (fills the metadata)


def is_ours(name: str | None, kind: str, parents: object) -> bool:
    return kind != "table" or name in Base.metadata.tables


def is_compared(item: object, *details: object) -> bool:
    """PostgreSQL has triggers in place of the key from similarities to trials."""
    is_that_key = isinstance(item, sa.ForeignKeyConstraint) and item.table.name == "similarities"
    return not (is_that_key and context.get_bind().dialect.name == "postgresql")


def run_migrations(connection: sa.Connection) -> None:
    context.configure(
        connection=connection,
        target_metadata=Base.metadata,
        version_table=VERSION_TABLE,
        include_name=is_ours,
        include_object=is_compared,
        render_as_batch=True,
    )
    context.run_migrations()


if "connection" in context.config.attributes:
    run_migrations(context.config.attributes["connection"])
elif context.is_offline_mode():
    raise SystemExit("These migrations need a database; --sql is not supported.")
else:
    try:
        location = Location.parse(context.get_x_argument(as_dictionary=True).get("db"))
        with closing(Store(location)) as store, migrating(store) as connection:
            run_migrations(connection)
    except NmphError as error:
        raise SystemExit(str(error)) from None
