"""A thread that keeps a worker's lease alive while the model computes."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def beating(beat: Callable[[], None], seconds: float) -> Iterator[None]:
    stop = threading.Event()

    def keep_beating() -> None:
        while not stop.wait(seconds):
            try:
                beat()
            except Exception as error:  # one failed beat must not end the rest
                logger.debug("A heartbeat failed: %s", error)

    thread = threading.Thread(target=keep_beating, name="nmph heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=2)
