"""Who made a run, with what, and where it was computed."""

from __future__ import annotations

from typing import Any

from nmph_db.analysis.core.alike import OF_SEARCH
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.display import duration


def provenance(snapshot: Snapshot) -> dict[str, Any]:
    """The options that apply and other facts as text, and one row for each piece of work."""
    facts = dict(snapshot.run.provenance)
    work, model, revisions = facts.pop("work"), facts.pop("model"), facts.pop("revisions")
    for shown_elsewhere in ("notices", "extra_columns"):
        facts.pop(shown_elsewhere, None)
    facts = {"status": snapshot.status, **facts}
    facts |= {f"model {key}": model[key] for key in ("name", "commit_hash", "tokenizer_hash")}
    facts["BOS token"] = f"{model['bos_id']} (from {model['bos_source']})"
    facts |= {f"revision {r['revision']}": f"{_text(r['at'])} by {r['by']}" for r in revisions}
    unused = (*OF_SEARCH, "per_group", "patience", "distinct") * (not snapshot.config.searches)
    return {
        "config": {k: text for k, text in snapshot.config.as_text().items() if k not in unused},
        "facts": {name.replace("_", " "): _text(value) for name, value in facts.items()},
        "work": [
            [
                *(entry[key] for key in ("stage", "user", "host", "device")),
                duration(entry["seconds"]),
                _text(entry["finished_at"]),
                _text(entry["versions"]),
            ]
            for entry in work
        ],
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    return f"{value:%Y-%m-%d %H:%M} UTC" if hasattr(value, "strftime") else str(value)
