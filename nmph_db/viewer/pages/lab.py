"""The lab, live: the queue, its progress, the workers and the failures."""

from __future__ import annotations

from typing import Any

import pandas as pd
from flask import Response, g

from nmph_db.store.queries import browsing
from nmph_db.viewer.calls import Call
from nmph_db.viewer.views import Panel, View, respond

# Work under way and work that needs someone come before a long queue.
_ORDER = ("running", "failed", "interrupted", "queued", "cancelled")


def lab() -> Response:
    status = g.db.status()
    failures = browsing.all_failures(g.store)
    setup = ["status = db.status()"]
    if failed := list(dict.fromkeys(failure.run for failure in failures)):
        setup.append(f"failures = {{name: db[name].failures() for name in {failed!r}}}")
    unfinished = [run for run in status["runs"] if run["status"] != "complete"]

    def panel(part: str) -> Panel:
        code, imports = f"pd.DataFrame(status[{part!r}])", ("import pandas as pd",)
        return Panel(part, Call(code, lambda: pd.DataFrame(status[part]), imports=imports))

    def context() -> dict[str, Any]:
        return {
            "queue": sorted(unfinished, key=lambda run: _ORDER.index(run["status"])),
            "complete": len(status["runs"]) - len(unfinished),
            "workers": status["workers"],
            "failures": failures,
        }

    panels = {part: panel(part) for part in ("runs", "workers")}
    return respond(View("lab.html", panels, setup, context))
