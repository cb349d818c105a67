"""Treat a request to terminate like Ctrl-C, so that work is handed back."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


def interrupt_on_termination(*also: signal.Signals) -> None:
    """Raise `KeyboardInterrupt` at the first SIGTERM. Later ones must not cut clean-up short."""
    numbers = (signal.SIGTERM, *also)

    def interrupt(number: int, frame: object) -> None:
        for each in numbers:
            signal.signal(each, _already_stopping)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)


def _already_stopping(number: int, frame: object) -> None:
    """Does nothing, but unlike SIG_IGN it shows that the process was told to stop."""


class Interrupts:
    """Remembers an interrupt, since Python drops one that lands in a finaliser or a callback."""

    def __init__(self) -> None:
        self._seen = False

    def check(self) -> None:
        if self._seen:
            raise KeyboardInterrupt

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._seen = signal.getsignal(signal.SIGTERM) is _already_stopping
        handlers: dict[int, Callable[[int, FrameType | None], object]] = {}

        def relay(number: int, frame: FrameType | None) -> None:
            try:
                handlers[number](number, frame)
            except KeyboardInterrupt:
                self._seen = True
                raise

        try:
            if threading.current_thread() is threading.main_thread():
                for name in ("SIGINT", "SIGTERM", "SIGUSR2"):
                    number = getattr(signal, name, None)
                    if number and callable(handler := signal.getsignal(number)):
                        handlers[number] = handler
                        signal.signal(number, relay)
            yield
        except Exception:
            self.check()  # a library may have turned the interrupt into an error of its own
            raise
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is relay:
                    signal.signal(number, handler)
