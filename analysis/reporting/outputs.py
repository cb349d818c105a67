"""Save a report's tables and figures, and prepare them for the page."""

from __future__ import annotations

import base64
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.analysis.reporting.readable import (
    MOST_ROWS,
    WIDE_INCHES,
    missing_glyphs_allowed,
    readable,
)
from nmph_db.errors import InputError
from nmph_db.spreadsheet import protect_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")

_DPI = 200
_MAX_PIXELS = 16_000  # browsers refuse much taller images


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write the report to {error.filename or out}: {error.strerror or error}. "
            "Choose another folder."
        ) from None


def prepare_folder(out: Path) -> None:
    with writing(out):
        for folder in (out, out / "figures", out / "tables"):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        if (out / "index.html").exists():
            (out / "index.html").open("a").close()


def save_figure(figure: Figure, out: Path, name: str, formats: Sequence[str]) -> dict[str, Any]:
    image = BytesIO()
    with writing(out), missing_glyphs_allowed():
        figure.savefig(image, format="png", dpi=min(_DPI, _MAX_PIXELS / figure.get_figheight()))
        for kind in formats:
            if kind == "png":
                (out / "figures" / f"{name}.png").write_bytes(image.getvalue())
            else:
                figure.savefig(out / "figures" / f"{name}.{kind}")
    return {
        "image": base64.b64encode(image.getvalue()).decode(),
        "width": round(figure.get_figwidth() * 105),
        "is_wide": figure.get_figwidth() > WIDE_INCHES,
        "files": [f"figures/{name}.{kind}" for kind in formats],
    }


def save_table(table: pd.DataFrame, out: Path, name: str) -> dict[str, Any]:
    with writing(out):
        # Without the byte-order mark, Excel garbles ▁ and names in other scripts.
        protect_frame(table).to_csv(
            out / "tables" / f"{name}.csv", index=False, encoding="utf-8-sig"
        )
    shown = readable(table, slice(MOST_ROWS))
    return {"table": shown, "files": [f"tables/{name}.csv"]}
