"""Quick questions for the viewer, none of which reads a result row."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import sqlalchemy as sa

from nmph_db.store.access.connection import Store
from nmph_db.store.models import Model, Note, Question, Run, Tag
from nmph_db.store.queue.models import WorkEntry
from nmph_db.store.queue.status import failures, status_column


def fingerprint(store: Store, names: Iterable[str]) -> Hashable:
    """Changes whenever anything that can be read about these runs does.

    Rows are only added, each time with an entry in the work log. A replaced run gets a new id.
    """
    counts = [
        sa.select(sa.func.count()).where(table.run_id == Run.id).scalar_subquery()
        for table in (WorkEntry, Note, Question)
    ]
    with store.read() as connection:
        status = status_column(connection)
        query = sa.select(Run.id, Run.uuid, Run.config_revision, status, *counts)
        return tuple(
            (
                *run,
                frozenset(connection.scalars(sa.select(Tag.tag).filter_by(run_id=run.id))),
                tuple(failures(connection, run.id)),
            )
            for run in connection.execute(query.where(Run.name.in_(names)).order_by(Run.id)).all()
        )


def filter_values(store: Store) -> dict[str, list[str]]:
    """The models, tags and owners that the runs have."""
    queries = {
        "model": sa.select(Model.name).join(Run),
        "tag": sa.select(Tag.tag),
        "owner": sa.select(Run.owner),
    }
    with store.read() as connection:
        return {name: sorted(connection.scalars(q.distinct())) for name, q in queries.items()}
