"""`nmph demo`: a real experiment that a laptop finishes in a few minutes."""

from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

import typer

from nmph_db.cli.common import Db, Device, db_flag, open_database
from nmph_db.cli.results import print_answers
from nmph_db.errors import InputError

app = typer.Typer()

MODEL = "HuggingFaceTB/SmolLM2-135M"
NAME = "demo"
QUESTIONS = [
    {
        "name": "u_shape",
        "ask": "Do moderately similar pairs move apart, in a U, as the paper found?",
        "test": "u_shape",
        "expect": "lower",
    },
    {
        "name": "order",
        "ask": "Does a reliable order change similarity, at equal exposure?",
        "baseline": "random",
    },
]
OPTIONS: dict[str, Any] = {
    "strategy": "screen",  # `gcg` alone would take longer than all the rest
    "per_group": 6,
    "repetitions": "1-10,15,20,30,50,75,100,150,200",
    "interference_sample": 100,
    "control": True,
    "control_repetitions": "2,3,5,10",
    "designs": "random,list,rearranged",
    "design_repetitions": "2,3,5,10",
    "questions": QUESTIONS,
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
    run = store.run(MODEL, NAME, device=device, **OPTIONS)
    page, where = analysis.report(run, out), db_flag(db)
    print_answers(run, db, caveats=False)
    print(f"Report, with the caveats: {page}")
    print(f"Next: nmph ui{where} (a browser), or nmph shell{where} (IPython)")
