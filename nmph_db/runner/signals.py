"""Treat a request to terminate like Ctrl-C, so that work is handed back."""

import signal


def interrupt_on_termination() -> None:
    """Raise `KeyboardInterrupt` at the first SIGTERM. Later ones must not cut clean-up short."""

    def interrupt(number: int, frame: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
