"""Commands to run before a study: what it will cost, and whether this machine computes it right."""

import typer

app = typer.Typer()
