"""The lab, live: what needs a hand, the queue and its progress, and the workers."""

from __future__ import annotations

import hashlib
from typing import Any

import pandas as pd
from flask import Response, g

from nmph_db.store.queries.lab import Advice, read_lab
from nmph_db.viewer.calls import Call
from nmph_db.viewer.panels import Panel
from nmph_db.viewer.views import View, respond

# Work under way and work that needs someone come before a long queue.
_ORDER = ("running", "failed", "interrupted", "queued", "cancelled")


def lab() -> Response:
    state = read_lab(g.store)
    setup = ["status = db.status()"]
    if failed := list(dict.fromkeys(a.runs[0] for a in state.advice if a.kind == "failed")):
        setup.append(f"failures = {{name: db[name].failures() for name in {failed!r}}}")
    unfinished = [run for run in state.runs if run["status"] != "complete"]

    def panel(part: str, rows: list[dict[str, Any]]) -> Panel:
        code, imports = f"pd.DataFrame(status[{part!r}])", ("import pandas as pd",)
        return Panel(part, Call(code, lambda: pd.DataFrame(rows), imports=imports))

    context = {
        "advice": {_id_of(advice): advice for advice in state.advice},
        "queue": sorted(unfinished, key=lambda run: _ORDER.index(run["status"])),
        "complete": len(state.runs) - len(unfinished),
        "workers": state.workers,
    }
    panels = {"runs": panel("runs", state.runs), "workers": panel("workers", state.workers)}
    return respond(View("lab.html", panels, setup, context))


def _id_of(advice: Advice) -> str:
    """The same from one update to the next, so that an open fold stays with its advice."""
    subject = (advice.runs, advice.traceback) if advice.traceback else advice.cause
    return f"{advice.kind}-{hashlib.sha256(ascii(subject).encode()).hexdigest()[:12]}"
