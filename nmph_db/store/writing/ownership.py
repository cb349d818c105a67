"""Explain why a change to a run matched no row."""

import sqlalchemy as sa

from nmph_db.errors import PermissionDeniedError, RunNotFoundError
from nmph_db.store.models import Run


def refusal(connection: sa.Connection, run_id: int, action: str) -> Exception:
    """Row security refuses by matching no row, so say why nothing matched."""
    run = connection.execute(sa.select(Run.name, Run.owner).filter_by(id=run_id)).first()
    if run is None:
        return RunNotFoundError("The run has been deleted.")
    return PermissionDeniedError(f"Only its owner, {run.owner}, can {action} {run.name!r}.")
