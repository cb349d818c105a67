"""`nmph demo`: a real experiment that a laptop finishes in a few minutes."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import typer

from nmph_db.cli.common import Db, Device, db_flag, open_database
from nmph_db.cli.results import print_statistics
from nmph_db.errors import InputError

app = typer.Typer()

MODEL = "HuggingFaceTB/SmolLM2-135M"
OPTIONS: dict[str, Any] = {
    "name": "demo",
    "strategy": "screen",  # `gcg` alone would take longer than all the rest
    "per_group": 6,
    "repetitions": "1-10,15,20,30,50,75,100,150,200,300",
    "interference_sample": 100,
    "control": True,
    "control_repetitions": "2,3,5,10,20,30",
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
    run = store.run(MODEL, device=device, **OPTIONS)
    print_statistics(run)
    page = analysis.report(run, out)
    where = db_flag(db)
    print(
        f"\nDatabase: {store.url}"
        f"\nFigures:  {out / 'figures' / 'accuracy.png'} and {out / 'figures' / 'change.png'}"
        f"\nReport:   {page}"
        "\n\nNext:"
        f"\n  nmph shell{where}    # explore it in IPython"
        f"\n  nmph verify demo{where}    # check it against plain forward passes"
        f"\n  nmph extend demo --per-group 12{where}    # as many pairs as the paper"
    )
