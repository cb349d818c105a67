"""The `nmph` command. Results go to standard output, and progress to standard error."""

import logging
import os
import re
import sys
from typing import Annotated

import typer

from nmph_db.cli import compute, demo, lab, preflight, results, viewer
from nmph_db.errors import NmphError
from nmph_db.runner.working.signals import interrupt_on_termination
from nmph_db.store.access.schema import REVISIONS
from nmph_db.streams import failure_of, forgiving
from nmph_db.version import __version__

INTERRUPTED = 130

# Typer's own tracebacks can print local variables, and so a password.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for commands in (demo.app, preflight.app, compute.app, results.app, viewer.app, lab.app):
    app.add_typer(commands)
app.add_typer(lab.db_app, name="db")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nmph-db {__version__} (store format {REVISIONS[-1]})")
        raise typer.Exit


@app.callback()
def describe(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, help="Print the version and the store format."
        ),
    ] = False,
) -> None:
    """Track experiments on associative learning in language models."""


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    sys.stdout, sys.stderr = forgiving(sys.stdout), forgiving(sys.stderr)
    logger = logging.getLogger("nmph_db")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    interrupt_on_termination()
    code = _exit_code()
    failure = failure_of(sys.stdout)
    if failure and not isinstance(failure, BrokenPipeError):  # that reader has all that it wants
        _complain(f"Error: Cannot write the output: {failure.strerror}. The work itself is kept.")
        code = code or 1
    sys.exit(code)


def _exit_code() -> int:
    try:
        code = app(prog_name="nmph", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        code = INTERRUPTED
    except NmphError as error:
        _complain(f"Error: {error}")
        return error.exit_code
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer does not export its usage errors' class
            raise
        message = error.format_message()
        _complain(message if "Usage:" in message else f"Error: {message}\nSee --help.")
        return 2
    if code == INTERRUPTED:
        _complain(
            "Interrupted. What was committed is kept, and `nmph resume NAME` continues a run."
        )
    return int(code)


def _complain(message: str) -> None:
    """Errors can quote a misplaced argument, which may be a URL with its password."""
    message = re.sub(r"(password=)[^&\s]*", r"\1***", message)
    print(re.sub(r"(://[^:/@\s]*:)\S*@", r"\1***@", message), file=sys.stderr)
