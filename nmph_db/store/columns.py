"""The declarative base and the column types that behave alike on both databases."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, mapped_column

VERSION_TABLE = "nmph_schema_version"


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A time that is stored in UTC and read back with its zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    metadata = sa.MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: sa.Text,
        float: sa.Double,
        datetime: UtcDateTime,
        dict[str, Any]: sa.JSON(none_as_null=True),
        list[int]: sa.JSON(none_as_null=True),
    }


# SQLite numbers rows only in a column spelt INTEGER, which is 64 bits wide there.
Serial = Annotated[
    int,
    mapped_column(
        sa.BigInteger().with_variant(sa.Integer, "sqlite"), sa.Identity(), primary_key=True
    ),
]
RunKey = Annotated[
    int,
    mapped_column(sa.BigInteger, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
]
BigKey = Annotated[int, mapped_column(sa.BigInteger, primary_key=True)]
Key = Annotated[int, mapped_column(primary_key=True)]
SmallKey = Annotated[int, mapped_column(sa.SmallInteger, primary_key=True)]

COMPACT = {"sqlite_with_rowid": False}


def child_of(table: str, *columns: str, name: str | None = None) -> sa.ForeignKeyConstraint:
    """A key to a parent row in the same run, whose deletion takes the child along."""
    names = ["run_id", *columns]
    parents = [f"{table}.{column}" for column in names]
    return sa.ForeignKeyConstraint(names, parents, name=name, ondelete="CASCADE")


def is_cosine(column: str) -> sa.CheckConstraint:
    return sa.CheckConstraint(f"{column} BETWEEN -1 AND 1", name=column)


def table_of(model: type[Base]) -> sa.Table:
    return Base.metadata.tables[model.__tablename__]
