"""Save a store of the current format for both databases: python -m tests.release.make_fixture."""

import gzip
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import nmph_db
from nmph_db.records import Step
from nmph_db.runner.working import stages
from nmph_db.store.access.schema import REVISIONS
from nmph_db.store.queue.leases import Queue
from tests import tiny
from tests.helpers import EVERYTHING, SEARCH_ONLY
from tests.postgres import Postgres

HERE = Path(__file__).parent
OPTIONS = EVERYTHING | {"groups": "-0.2:0.2:0.1", "per_group": 2, "interference_sample": 5}
OPTIONS |= {"metric": "standardized", "strategy": "backtracking", "candidates": 2}
OPTIONS |= {"measures": "drift", "lesion": "induction:1", "design_repetitions": 2}
OPTIONS |= {"designs": ["list", {"name": "mine", "study": [{"items": ["x y '▁earth'"]}]}]}
PROBED = {"participants": 3, "as_words": True, "multi_token": "mean", "prefix": "the"}
PROBED |= {"designs": [{"name": "three", "study": [{"items": ["w1", "w2", "w3"]}], "probe": "all"}]}
PROBED |= {"repetitions": "1,2", "probe_layers": "0,-1"}

CELLS = {"name": "cells", "factors": {"n": [0, 2], "cue": {"same": "x", "other": "?"}}}
CELLS |= {"study": [{"items": ["$cue ?"], "times": "$n"}, "x y"]}
DOSE = {"name": "dose", "test": "trend", "condition": "cells", "over": ["n", "cue"]}
FACTORIAL = {"participants": 3, "repetitions": "1,2", "designs": CELLS, "questions": DOSE}


def fill(url, model):
    commit = Queue.commit

    def stop_within_a_trajectory(queue, claim, work):
        commit(queue, claim, work)
        if claim.number and isinstance(step := [None, *work.records][-1], Step) and step.step:
            raise KeyboardInterrupt

    with nmph_db.connect(url) as db:
        db.run(model, "complete", tags="kept", **OPTIONS).note("A note with 'quotes' and 試行.")
        supplied = db.run(
            model, "supplied", pairs=[("cat", "dog"), ("moon", " earth")], **SEARCH_ONLY
        )
        supplied.extend(repetitions=2)
        listed = Path(model).with_name("pool.txt")
        listed.write_text("cat\ndog\nmoon\nzork\nblick\nwug\n")
        db.run(model, "probed", vocabulary=listed, **PROBED)
        db.run(model, "factorial", **FACTORIAL)
        db["complete"].ask(name="heads", condition="lesioned", baseline="shams", value="correct")
        with (
            patch.object(stages, "CHECKPOINT_SECONDS", 0),
            patch.object(Queue, "commit", stop_within_a_trajectory),
            suppress(KeyboardInterrupt),
        ):
            db.run(model, "interrupted", **OPTIONS)
        assert "unfinished" in set(db["interrupted"].searches().outcome)


def main():
    saved = [HERE / f"{REVISIONS[-1]}.{kind}.gz" for kind in ("sqlite", "postgresql")]
    if any(path.exists() for path in saved):
        raise SystemExit(f"Format {REVISIONS[-1]} has its fixtures, which must never change.")
    if not (HERE / "model").exists():
        tiny.make_model(HERE / "model", hidden_size=16, intermediate_size=16, num_hidden_layers=2)
    os.environ["LOGNAME"] = "maintainer"
    server = Postgres()
    try:
        with tempfile.TemporaryDirectory() as folder, patch("socket.gethostname", lambda: "host"):
            model = shutil.copytree(HERE / "model", Path(folder, "model"))
            for url in (Path(folder, "store.db"), server.url()):
                fill(url, model)
            dump = [
                server.binaries / "pg_dump",
                "--no-owner",
                "--rows-per-insert=500",
                server.url(),
            ]
            lines = subprocess.run(dump, capture_output=True, check=True).stdout.splitlines(True)
            script = b"".join(line for line in lines if not line.startswith(b"\\"))  # psql's own
            for path, data in zip(
                saved, (Path(folder, "store.db").read_bytes(), script), strict=True
            ):
                path.write_bytes(gzip.compress(data, mtime=0))
    finally:
        server.remove()


if __name__ == "__main__":
    main()
