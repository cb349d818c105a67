"""Stored runs spell out what earlier releases did by default. No large table is rewritten."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

Json = dict[str, Any]

# Runs of format 0001 kept no copy of these, and could only use what was built in.
GRADIENT = {"shares_cues": False, "starts_at_cue": True, "directed": True}
SEARCH_TRAITS = {
    "gcg": {"description": "a greedy coordinate gradient search (gcg)", **GRADIENT},
    "backtracking": {"description": "a gradient search with backtracking", **GRADIENT},
    "screen": {"description": "screening random tokens (screen)", "shares_cues": True},
}
METRIC_TRAITS = {
    "cosine": {"description": "the cosine of their hidden states"},
    "standardized": {
        "description": "the cosine of their z-scored hidden states",
        "uses_scales": True,
    },
}


def upgrade() -> None:
    op.add_column("workers", sa.Column("scope", sa.JSON(none_as_null=True)))
    query = "SELECT run_id, config FROM run_configs ORDER BY revision"
    latest = {row.run_id: row.config for row in read(query, "config")}
    rewrite("runs", ["id"], "origin", lambda row: new_origin(row.origin, latest[row.id]))
    rewrite("run_configs", ["run_id", "revision"], "config", lambda row: new_config(row.config))
    rewrite("tasks", ["run_id", "wave", "number"], "payload", new_payload, "state <> 'done'")


def read(query: str, json_column: str) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query).columns(**{json_column: sa.JSON})))


def rewrite(
    name: str, key: list[str], column: str, change: Callable[[Any], Json], where: str = "1 = 1"
) -> None:
    """Put `change(row)` in a JSON column of each row, if it differs."""
    table = sa.table(name, sa.column(column, sa.JSON), *map(sa.column, key))
    for row in read(f"SELECT * FROM {name} WHERE {where}", column):
        if (changed := change(row)) != getattr(row, column):
            this_row = [table.c[part] == getattr(row, part) for part in key]
            op.execute(table.update().where(*this_row).values({column: changed}))


def former_defaults(config: Json) -> Json:
    """The defaults that have changed since a run was made, where they matter to it."""
    defaults: Json = {}
    if config.get("lesion"):
        defaults["shams"] = 1
    if config.get("as_words") and (config["pairs"] or config.get("participants")):
        defaults["multi_token"] = False
    return defaults


def new_origin(origin: Json, config: Json) -> Json:
    """With `former_defaults`, the command that started a run still means that run."""
    traits = {
        "search_traits": SEARCH_TRAITS.get(config["strategy"]),
        "metric_traits": METRIC_TRAITS.get(config["metric"]),
    }
    return traits | origin | {"former_defaults": former_defaults(config)}


def new_config(config: Json) -> Json:
    """A run with no lesion takes the new number of shams, which it does not use."""
    changed = config | {"shams": 8}
    for option, default in former_defaults(config).items():
        changed[option] = config.get(option) or default
    return changed


def new_payload(task: Any) -> Json:
    """Earlier formats wrote three kinds of task in another way."""
    payload: Json = task.payload
    if task.stage == "plan" and payload.get("step") in ("screen", "spill"):
        return {"step": "search", "notes": {"failures": payload.get("failures", 0)}}
    if task.stage in ("search", "screen"):
        job = payload.get("job", payload)
        if job.keys() == {"group", "had"}:
            job = {"groups": [job["group"]], "had": job["had"]}
        return {"job": job}
    if "condition" in payload:
        return {
            "conditions": [payload["condition"]],
            "repetitions": payload["repetitions"],
            "pair_ids": [pair[0] for pair in payload["pairs"]],
        }
    return payload
