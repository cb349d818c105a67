"""Text streams whose failure, as of a closed pipe or a full disk, does not stop the work."""

from typing import Any, TextIO, cast


class _Forgiving:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def write(self, text: str) -> int:
        self._attempt("write", text)
        return len(text)

    def flush(self) -> None:
        self._attempt("flush")

    def isatty(self) -> bool:
        return bool(self._attempt("isatty"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, method: str, *arguments: str) -> object:
        if self._stream is None or getattr(self._stream, "closed", False):
            return None
        try:
            return getattr(self._stream, method)(*arguments)
        except OSError as error:
            self.failure = error
            return None


def forgiving(stream: TextIO | None) -> TextIO:
    """Drops what cannot be written. Python has None for a stream that was closed at its start."""
    return cast(TextIO, _Forgiving(stream))


def failure_of(stream: TextIO) -> OSError | None:
    """Why a forgiving stream has dropped text, if it has."""
    stream.flush()
    return stream.failure if isinstance(stream, _Forgiving) else None
