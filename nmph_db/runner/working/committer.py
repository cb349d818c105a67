"""Commit a finished task in a thread, so that the model can go on to the next."""

import threading

from nmph_db.store.queue.leases import SIGN_OFF_SECONDS, Claim, Commit, Queue


class BackgroundCommit:
    """Starts at once. The thread is a daemon, so a commit that is stuck cannot hold up an exit."""

    def __init__(self, queue: Queue, claim: Claim, commit: Commit) -> None:
        self.claim = claim
        self._queue = queue
        self._error: BaseException | None = None
        self._ended = threading.Event()
        threading.Thread(
            target=self._commit, args=[commit], name="nmph commit", daemon=True
        ).start()

    def _commit(self, commit: Commit) -> None:
        try:
            self._queue.commit(self.claim, commit)
        except BaseException as error:
            self._error = error
        finally:
            self._ended.set()

    def wait(self) -> None:
        """Raises what the commit raised."""
        while not self._ended.wait(0.1):  # in pieces, as not every system lets Ctrl-C end a wait
            pass
        if self._error:
            raise self._error

    def wind_up(self) -> None:
        """Give the commit a moment to land, and then call it off. Either outcome is sound."""
        if not self._ended.wait(SIGN_OFF_SECONDS):
            self._queue.cancel_commit()
            self._ended.wait(1)
