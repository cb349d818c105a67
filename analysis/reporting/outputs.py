"""Save a report's tables and figures, and prepare them for the page."""

from __future__ import annotations

import base64
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nmph_db.errors import InputError
from nmph_db.spreadsheet import protect_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")

_DPI = 200
_MAX_PIXELS = 16_000  # browsers refuse much taller images
_MAX_ROWS_SHOWN = 1000
_PROBABILITIES = ("p", "q", "p_low", "p_high", "q_distinct", "q_with_identical")
_EDGES = ("similarity_group", "interference_bin")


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
    with writing(out), warnings.catch_warnings():
        # A name in a script without an installed font still reads right in the page's own text.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(image, format="png", dpi=min(_DPI, _MAX_PIXELS / figure.get_figheight()))
        for kind in formats:
            if kind == "png":
                (out / "figures" / f"{name}.png").write_bytes(image.getvalue())
            else:
                figure.savefig(out / "figures" / f"{name}.{kind}")
    return {
        "image": base64.b64encode(image.getvalue()).decode(),
        "width": round(figure.get_figwidth() * 105),
        "files": [f"figures/{name}.{kind}" for kind in formats],
    }


def save_table(table: pd.DataFrame, out: Path, name: str) -> dict[str, Any]:
    with writing(out):
        # Without the byte-order mark, Excel garbles ▁ and names in other scripts.
        protect_frame(table).to_csv(
            out / "tables" / f"{name}.csv", index=False, encoding="utf-8-sig"
        )
    shown = table.head(_MAX_ROWS_SHOWN)
    if "partial" in shown and not table["partial"].any():
        shown = shown.drop(columns="partial")
    columns = [[_cell(str(name), value) for value in values] for name, values in shown.items()]
    return {
        "header": shown.columns.tolist(),
        "numeric": [dtype.kind in "if" for dtype in shown.dtypes],
        "rows": list(zip(*columns, strict=True)),
        "length": len(table),
        "files": [f"tables/{name}.csv"],
    }


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if column in _PROBABILITIES:
        return f"{value:.3g}"
    return f"{value:g}" if column in _EDGES or value.is_integer() else f"{value:.3f}"
