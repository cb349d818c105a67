"""`nmph demo`: a real experiment that a laptop finishes in a few minutes."""

import warnings
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import typer

from nmph_db.cli.common import Db, Device, db_flag, open_database
from nmph_db.display import fitted_to_terminal
from nmph_db.errors import InputError

app = typer.Typer()

MODEL = "HuggingFaceTB/SmolLM2-135M"
NAME = "demo"
DESIGNS: dict[str, Any] = {"designs": "random,list,rearranged", "design_repetitions": "2,3,5,10"}
OPTIONS: dict[str, Any] = {
    "strategy": "screen",  # `gcg` alone would take longer than all the rest
    "per_group": 6,
    "repetitions": "1-10,15,20,30,50,75,100,150,200",
    "interference_sample": 100,
    "control": True,
    "control_repetitions": "2,3,5,10",
    **DESIGNS,
}


@app.command()
def demo(
    db: Db = None,
    out: Annotated[Path, typer.Option(help="Folder for the report.")] = Path("nmph-demo"),
    device: Device = None,
) -> None:
    """Run a small real experiment on SmolLM2-135M, and write its report."""
    from nmph_db import analysis

    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another --out."
        ) from None
    store = open_database(db, create=True)
    if NAME in store and store[NAME].model.name == MODEL:  # perhaps from a release with no designs
        run = store[NAME].extend(device=device, **DESIGNS)
    else:
        run = store.run(MODEL, NAME, device=device, **OPTIONS)
    with warnings.catch_warnings(action="ignore", category=analysis.AnalysisWarning):
        sentences = [*analysis.findings(run), *(f"Warning: {text}" for text in run.warnings())]
    print(*map(fitted_to_terminal, sentences), sep="\n\n")
    page = analysis.report(run, out)
    where = db_flag(db)
    print(
        f"\nDatabase: {store.url}"
        f"\nFigures:  {out / 'figures' / 'accuracy.png'} and {out / 'figures' / 'change.png'}"
        f"\nReport:   {page}"
        "\n\nNext:"
        f"\n  nmph ui{where}    # see it in a browser"
        f"\n  nmph show demo{where}    # the test of every group"
        f"\n  nmph shell{where}    # explore it in IPython"
        f"\n  nmph verify demo{where}    # check it against plain forward passes"
        f"\n  nmph extend demo --per-group 12{where}    # as many pairs as the paper"
    )
