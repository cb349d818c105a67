"""What each release computed. Its saved answers came from it, and are never made again.

In a release's folder, `store.sqlite.gz` holds its runs. `frames.json.gz` and `tables.json.gz` hold
what that release read from the store, and `attrs.json.gz` what its tables carried.
`corrections.json.gz` holds, for each table, the columns whose values were wrong, as they are now.
After a correction, `python -m tests.release.answers` writes it again.
"""

import gzip
import json
import warnings
from pathlib import Path

import pandas as pd

from nmph_db import analysis
from tests.helpers import results
from tests.release.answers import first, second, third

MODEL = Path(__file__).parents[1] / "model"
RELEASES = {"first": first, "second": second, "third": third}
# Functions and keywords that are gone, and tables that now come with their figure.
GONE = {"controls", "learning_speed", "design_table", "categories", "level_counts"}
GONE |= {"correct_only", "separately", "outcome"}
NOW_DRAWN = {"survey_counts": "plot_survey", "category_change": "plot_categories"}
DROPPED_COLUMNS = {"q_by_word", "n_distinct", "mean_distinct", "q_distinct", "effect_distinct"}


def compute(db, release, name):
    options, extension = RELEASES[release].RUNS[name]
    if "pairs" in options:
        options = options | {"pairs": pd.DataFrame(options["pairs"])}
    return db.run(MODEL, name, progress=False, **options).extend(progress=False, **extension)


def frames(run):
    return results(run) | {"groups": run.groups()}


def recorded(release):
    """Each call that can still be made, by its number, with the columns that the release gave."""
    calls = zip(RELEASES[release].CALLS, saved(release, "tables"), strict=True)
    for number, ((runs, function, options), columns) in enumerate(calls):
        if not GONE & {function, *options}:
            kept = {name: each for name, each in columns.items() if name not in DROPPED_COLUMNS}
            yield number, (runs, function, options), kept


def table(db, runs, function, options):
    given = db.select(runs) if len(runs) > 1 else db[runs[0]]
    with warnings.catch_warnings(action="ignore", category=analysis.AnalysisWarning):
        result = getattr(analysis, NOW_DRAWN.get(function, function))(given, **options)
    return result if isinstance(result, pd.DataFrame) else result.table


def as_lists(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def unpacked(release, name):
    return gzip.decompress(Path(__file__).with_name(release).joinpath(f"{name}.gz").read_bytes())


def saved(release, name):
    return json.loads(unpacked(release, f"{name}.json"))


def assert_as_saved(frame, columns, what, **tolerance):
    """Columns are matched by name."""
    found = pd.DataFrame(as_lists(frame[list(columns)]))
    expected = pd.DataFrame(columns)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, obj=what, **tolerance)
