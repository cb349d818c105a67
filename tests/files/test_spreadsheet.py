import pandas as pd
import pytest

from nmph_db.spreadsheet import protect, protect_frame, unprotect

FORMULAS = ["=1+1", "+1", "-a", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1"]


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_gets_an_apostrophe(text):
    assert protect(text) == f"'{text}"


@pytest.mark.parametrize("text", [*FORMULAS, "'=1", "''-", "'", "'s", "", "a=b", "▁="])
def test_protection_is_reversible(text):
    assert unprotect(protect(text)) == text


def test_a_frame_changes_only_in_its_text():
    mixed = pd.Series([-1, None, "-1"], dtype=object)
    frame = pd.DataFrame(
        {"=a": ["=1", "b", "c"], "n": [-1.5, 0, 1], "k": pd.Categorical(list("+ab")), "m": mixed}
    )
    before = frame.copy()
    assert protect_frame(frame).to_dict("list") == {
        "'=a": ["'=1", "b", "c"],
        "n": [-1.5, 0, 1],
        "k": ["'+", "a", "b"],
        "m": [-1, None, "'-1"],
    }
    pd.testing.assert_frame_equal(frame, before)
