"""Wait for a read for as long as the database answers, and no longer."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from typing import TypeVar

import sqlalchemy as sa

from nmph_db.errors import StoreUnavailableError
from nmph_db.store.access.connection import Store
from nmph_db.store.access.location import Location
from nmph_db.store.columns import Base

Result = TypeVar("Result")

SLOW_SECONDS = 2.0
ANSWER_SECONDS = 6.0


class Watchdog:
    """No driver's timeout covers a frozen server, and a long read or a figure is no fault.

    So when work is slow, a second connection puts a question that takes no time to answer.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self._lock = threading.Lock()
        self._question: Future[None] | None = None

    def run(self, work: Callable[[], Result]) -> Result:
        """`work` must only read, since it may be left behind to finish unseen."""
        if self._question and not self._question.done():
            self._await_answer()  # first, or a stuck connection would be added with each call
        job = in_background(work)
        while not wait([job], SLOW_SECONDS).done:
            try:
                self._await_answer()
            except StoreUnavailableError:
                if not job.done():
                    raise
        return job.result()

    def _await_answer(self) -> None:
        with self._lock:
            if self._question is None or self._question.done():
                self._question = in_background(self._touch_every_table)
            question = self._question
        if not wait([question], ANSWER_SECONDS).done:
            raise StoreUnavailableError(
                f"{self._location} does not answer. Its server may be stuck or cut off, or "
                "someone may hold a lock on one of its tables."
            )
        # Any other error is an answer too, and the work will meet it if it matters.
        if isinstance(error := question.exception(), StoreUnavailableError):
            raise error

    def _touch_every_table(self) -> None:
        tables = Base.metadata.tables.values()
        query = sa.select(*(sa.exists().select_from(table).where(sa.false()) for table in tables))
        with closing(Store(self._location, read_only=True)) as store, store.read() as connection:
            connection.execute(query).one()


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Not in a pool of threads, for which Python would wait at exit."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return future
