"""What each release computed. Its saved answers came from it, and are never made again.

In a release's folder, `store.sqlite.gz` holds its runs. `frames.json.gz` and `tables.json.gz` hold
what that release read from the store, and `attrs.json.gz` what its tables carried.
`corrections.json.gz` holds, for each table, the columns whose values were wrong, as they are now.
"""

import gzip
import json
import warnings
from pathlib import Path

import pandas as pd

from nmph_db import analysis
from tests.helpers import results
from tests.release.answers import first, second

MODEL = Path(__file__).parents[1] / "model"
RELEASES = {"first": first, "second": second}


def compute(db, release, name):
    options, extension = RELEASES[release].RUNS[name]
    return db.run(MODEL, name, progress=False, **options).extend(progress=False, **extension)


def frames(run):
    return results(run) | {"groups": run.groups()}


def table(db, runs, function, options):
    with warnings.catch_warnings(action="ignore", category=analysis.AnalysisWarning):
        return getattr(analysis, function)(db.select(runs), **options)


def as_lists(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def unpacked(release, name):
    return gzip.decompress(Path(__file__).with_name(release).joinpath(f"{name}.gz").read_bytes())


def saved(release, name):
    return json.loads(unpacked(release, f"{name}.json"))


def assert_as_saved(frame, columns, what, **tolerance):
    """A later release may add columns, but not change, drop or reorder the saved ones."""
    assert [column for column in frame if column in columns] == list(columns), what
    found = pd.DataFrame(as_lists(frame[list(columns)]))
    pd.testing.assert_frame_equal(found, pd.DataFrame(columns), obj=what, **tolerance)
