"""What several test modules share."""

import contextlib
import io
import logging
import signal
import sys
from typing import NamedTuple
from unittest.mock import patch

import pandas as pd

from nmph_db import cli

# A run of every stage that a tiny model finishes in about a second.
EVERYTHING = {
    "groups": "0:0.8:0.2",
    "per_group": 3,
    "repetitions": "1-4,9",
    "interference_sample": 12,
    "interference_repetitions": "1,3",
    "survey": True,
    "balanced_per_cell": 1,
    "control": True,
}
SEARCH_ONLY = {"groups": "0:0.8:0.2", "per_group": 3, "repetitions": 1, "interference_sample": 0}


def results(run):
    """Every frame of a run."""
    return {
        "pairs": run.pairs(),
        "searches": run.searches(),
        "trajectory": run.trajectory(),
        "trials": run.trials(None),
        "similarities": run.similarities(condition=None),
        "interference": run.interference(),
        "survey": run.survey(),
        "range sample": run.range_sample(),
        "measures": run.measures(condition=None),
        "designs": run.designs(),
        "head scores": run.head_scores(),
        "lesions": run.lesions(),
        "sample": pd.DataFrame({"token_id": run.interference_sample_ids}),
    }


def assert_same_results(run, expected, tolerance=1e-5):
    """`expected` is a run or its `results`. Ids match exactly, and floats within `tolerance`."""
    expected = expected if isinstance(expected, dict) else results(expected)
    for name, frame in results(run).items():
        pd.testing.assert_frame_equal(frame, expected[name], rtol=0, atol=tolerance, obj=name)


class Finished(NamedTuple):
    code: int
    out: str
    err: str


def nmph(*arguments, stdin=""):
    """Run the command's real entry point in this process, which saves importing torch again."""
    out, err = io.StringIO(), io.StringIO()
    logger, on_terminate = logging.getLogger("nmph_db"), signal.getsignal(signal.SIGTERM)
    with (
        patch.multiple(sys, argv=["nmph", *map(str, arguments)], stdin=io.StringIO(stdin)),
        patch.multiple(logger, handlers=[], propagate=True),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            cli.main()
        except SystemExit as ended:
            return Finished(ended.code, out.getvalue(), err.getvalue())
        finally:
            signal.signal(signal.SIGTERM, on_terminate)
    raise AssertionError("the command did not exit")


def flags(options):
    """Python options as command-line flags."""
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
