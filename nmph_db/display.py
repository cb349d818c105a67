"""Small text and HTML helpers that need no heavy import."""

import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from html import escape

MOST_CAUSE_LINES = 12
MOST_CAUSE_CHARACTERS = 2_000
# The frames of a traceback are indented. In a chain of errors, the last is the one that was raised.
_FRAMES = re.compile(r"(?:\A|:\n\n)Traceback \(most recent call last\):\n(?:  .*\n)*")
# PostgreSQL's client library quotes the statement, and marks a place in it.
_QUOTED_SQL = re.compile(r"\s+LINE \d+: .*\^", re.DOTALL)


def html_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """A table for a notebook. Cells are escaped, and `$` does not start mathematics."""

    def line(cells: Iterable[object], tag: str) -> str:
        opening = f'<{tag} style="text-align:left">'
        return "<tr>" + "".join(f"{opening}{escape(str(c))}</{tag}>" for c in cells) + "</tr>"

    body = (line(header, "th") if header else "") + "".join(line(row, "td") for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def text_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Aligned columns that are never cut short, so that they can be piped."""
    from rich.cells import cell_len

    lines = [list(map(str, row)) for row in ([header, *rows] if header else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )


def fitted_to_terminal(text: str) -> str:
    """Wrapped at spaces for a terminal; left on one line for a pipe."""
    if not sys.stdout.isatty():
        return text
    width = shutil.get_terminal_size().columns
    return textwrap.fill(text, width, subsequent_indent="  ", break_on_hyphens=False)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def size(count: float) -> str:
    """A number of bytes such as `1.92 MB`."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(seconds: float) -> str:
    """A length of time such as `1:02:03`."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def cause_of(traceback: str) -> str:
    """The error's type and its message from the first line on, which is the one that explains."""
    cause = _FRAMES.split(traceback)[-1].strip()
    start = "\n".join(cause.split("\n")[:MOST_CAUSE_LINES])[:MOST_CAUSE_CHARACTERS]
    return cause if start == cause else f"{start} …"


def without_sql(message: str) -> str:
    """A database's error, for a reader who did not write the statement."""
    return _QUOTED_SQL.sub("", message)


def command_line(words: Sequence[str], db: str) -> str:
    """An `nmph` command on a store, quoted for a shell. Put `--` before a run's name."""
    return shlex.join([*words[:2], "--db", db, *words[2:]])
