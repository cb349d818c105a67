"""The private tables of the work queue."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column

from nmph_db.store.columns import Base, BigKey, Key, RunKey

# Waves are numbered within a config revision, so an extension waits for all that came before it.
WAVES_PER_REVISION = 10**9
# Spelt out, because a partial index is only used for a condition without parameters.
UNFINISHED = sa.text("tasks.state <> 'done'")


class Task(Base):
    """A piece of work. It can be claimed once every earlier wave of its run is done."""

    __tablename__ = "tasks"
    __table_args__ = (
        sa.CheckConstraint("state IN ('pending', 'running', 'done', 'failed')", name="state"),
        sa.Index(
            "ix_tasks_unfinished",
            "run_id",
            "wave",
            "number",
            sqlite_where=sa.text("state <> 'done'"),
            postgresql_where=sa.text("state <> 'done'"),
        ),
    )

    run_id: Mapped[RunKey]
    wave: Mapped[BigKey]
    number: Mapped[Key]
    stage: Mapped[str]
    payload: Mapped[dict[str, Any]]
    size: Mapped[int]
    state: Mapped[str] = mapped_column(default="pending")
    progress: Mapped[int] = mapped_column(default=0)
    seconds: Mapped[float] = mapped_column(default=0.0)
    strikes: Mapped[int] = mapped_column(default=0)
    result: Mapped[dict[str, Any] | None]
    error: Mapped[str | None]
    worker_id: Mapped[str | None]
    lease_token: Mapped[str | None]
    lease_expires_at: Mapped[datetime | None]


class WorkEntry(Base):
    """One commit of results: who computed it, where and when."""

    __tablename__ = "work_log"

    run_id: Mapped[RunKey]
    uuid: Mapped[str] = mapped_column(primary_key=True)
    wave: Mapped[int] = mapped_column(sa.BigInteger)
    number: Mapped[int]
    stage: Mapped[str]
    user_name: Mapped[str]
    host: Mapped[str]
    device: Mapped[str]
    versions: Mapped[dict[str, Any]]
    seconds: Mapped[float]
    committed_at: Mapped[datetime]


class Worker(Base):
    """A process that takes work, and the run that it is on."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_name: Mapped[str]
    host: Mapped[str]
    device: Mapped[str]
    process_space: Mapped[str]
    pid: Mapped[int]
    process_start: Mapped[float]
    run_id: Mapped[int | None] = mapped_column(sa.BigInteger)
    heartbeat_at: Mapped[datetime]
    expires_at: Mapped[datetime]
    stopped_at: Mapped[datetime | None]
    scope: Mapped[dict[str, Any] | None]  # a `presence.Scope`, which older releases did not store
