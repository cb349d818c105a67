import json

import numpy as np
import pandas as pd
import pytest

from nmph_db.inputs.extras import typed_column
from tests.files.samples import load, write


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "", "NA", "#N/A"], [1, 2, None, None, None]),
        (["1", ".5", "−1e-2", "\uff10\uff0e\uff15", 0.1 + 0.2], [1.0, 0.5, -0.01, 0.5, 0.1 + 0.2]),
        (["0,125", "1.234,5", "1\u00a0234,5"], [0.125, 1234.5, 1234.5]),
        (["1,234.5", "1,234"], [1234.5, 1234.0]),
        (["1", "?", "#DIV/0!", "#VALUE!", "#REF!", "Err:502"], [1, *[None] * 5]),
        (["1.234"], [1.234]),
        (["TRUE", False, "NA"], [True, False, None]),
        (["none", "some", "NA", ""], ["none", "some", "NA", None]),
        (["007", "010"], ["007", "010"]),
        (["9007199254740993"], ["9007199254740993"]),
        (["10²", "a\0"], ["10²", "a␀"]),
    ],
)
def test_values(cells, values):
    typed, remark = typed_column(cells, range(len(cells)))
    assert (repr(typed), remark) == (repr(values), None)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("about 2", "not a plain number"), ("1e999", "not a plain number"), ("1,234", "thousands")],
)
def test_a_column_that_is_nearly_numbers_stays_text_and_says_why(tmp_path, cell, cause):
    resolved = load(write(tmp_path / "p.csv", f'x,y,score\ncat,dog,1\ndog,cat,"{cell}"\n'))
    assert [pair.extras["score"] for pair in resolved.pairs] == ["1", cell]
    assert f"{cell!r} in row 3" in resolved.notices[0]
    assert cause in resolved.notices[0]


def test_stray_cells_are_reported_in_a_column_of_few_distinct_numbers():
    _, remark = typed_column([*"1111", "late", "ill"], range(6))
    assert remark == "'late' in row 4 is not a plain number"


def test_values_of_a_frame_are_valid_json():
    extras = {
        "RT": [0.25, np.nan],
        "count": pd.array([3, None], "Int64"),
        "seen": pd.to_datetime(["2024-03-01", None]),
        "kept": np.array([True, False]),
        "ratio": [np.inf, 1.0],
    }
    resolved = load(pd.DataFrame({"x": ["cat", "dog"], "y": "moon", **extras}))
    assert json.loads(json.dumps([pair.extras for pair in resolved.pairs], allow_nan=False)) == [
        {"RT": 0.25, "count": 3, "seen": "2024-03-01", "kept": True, "ratio": "inf"},
        {"RT": None, "count": None, "seen": None, "kept": False, "ratio": "1.0"},
    ]


def test_taken_names_are_changed_and_no_column_is_lost(tmp_path):
    header = "x,y,Source,level,supplied_level,note,Note"
    resolved = load(write(tmp_path / "p.csv", f"{header}\ncat,dog,a,b,c,d,e\n"))
    names = ["supplied_source", "supplied_level_2", "supplied_level", "note", "note_2"]
    assert resolved.extra_columns == names
    assert resolved.pairs[0].extras == dict(zip(names, "abcde", strict=True))
    assert len(resolved.notices) == 3


def test_the_computed_columns_of_an_export_are_ignored(tmp_path):
    header = "pair_id,x,y,similarity_group,initial_similarity,source,kind"
    resolved = load(write(tmp_path / "p.csv", f"{header}\n9,cat,dog,0.1,0.12,searched,pet\n"))
    assert (resolved.pairs[0].pair_id, resolved.pairs[0].extras) == (0, {"kind": "pet"})
    assert "ignored pair_id" in resolved.notices[0]
