"""The words that each pair studied in a design that probes, and one pair's responses."""

from __future__ import annotations

import re
from dataclasses import replace

import pandas as pd
from flask import request

from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.reporting.readable import literal, readable
from nmph_db.viewer.addresses import address
from nmph_db.viewer.calls import Step, asked, matching
from nmph_db.viewer.choices import design_control
from nmph_db.viewer.pages.prompts import prompts_of, repetition_control
from nmph_db.viewer.pages.run import run_view
from nmph_db.viewer.panels import Panel
from nmph_db.viewer.views import View


def participant_list(run: Snapshot) -> View:
    design = design_control(run)
    symbols = list(run.probed[design.chosen].symbols)
    call = asked("run", run.run.probes, condition=design.chosen, repetition=1).then(_words(symbols))
    if search := request.args.get("search", "").strip():
        call = call.then(matching(re.escape(search), symbols))

    def links(rows: pd.DataFrame) -> dict[str, list[str]]:
        kept = {"name": run.name, "design": design.chosen}
        return {"pair_id": [address("/run/pair", pair=key, **kept) for key in rows["pair_id"]]}

    panel = Panel(
        "Each participant's words",
        call,
        links=links,
        as_shown=lambda table, rows: replace(literal(table.iloc[rows], "text"), length=len(table)),
        paged=True,
    )
    return run_view("participants.html", run, {"pairs": panel}, controls=[design], search=search)


def _words(symbols: list[str]) -> Step:
    def code(name: str) -> str:
        words = f"{name}.groupby(['pair_id', 'cue'])['cue_text'].first().unstack()"
        return f"{words}.reindex(columns={symbols!r}).reset_index()"

    def apply(table: pd.DataFrame) -> pd.DataFrame:
        words = table.groupby(["pair_id", "cue"])["cue_text"].first().unstack()
        return words.reindex(columns=symbols).reset_index()

    return Step(code, apply)


def participant(run: Snapshot, pair_id: int) -> View:
    design = design_control(run)
    repetition = repetition_control(run.designs[design.chosen].grid)
    point = int(repetition.chosen)
    prompts, about = prompts_of(run, pair_id, design.chosen, point)
    cells = asked("run", run.run.probes, condition=design.chosen, repetition=point, pair_id=pair_id)
    responses = Panel(
        "Each cue's responses",
        cells,
        as_shown=lambda table, rows: readable(
            table.dropna(axis=1, how="all").drop(columns="pair_id", errors="ignore"), rows
        ),
        paged=True,
    )
    panels = {"prompts": prompts, "responses": responses}
    controls = [design, repetition]
    return run_view("participant.html", run, panels, pair_id=pair_id, controls=controls, **about)
