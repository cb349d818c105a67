"""`nmph_db.designs`: what is built in."""

import pandas as pd

from nmph_db.config.built_in import BUILT_IN


def designs() -> pd.DataFrame:
    """The built-in designs. Each also exists with `_apart` after its name.

    >>> nmph_db.designs().set_index("condition").study["spaced"]
    '(x y ? ?) × (r − 1)'
    """
    rows = [(d.name, d.study_text, d.test_text, d.description) for d in BUILT_IN.values()]
    return pd.DataFrame(rows, columns=["condition", "study", "test", "description"])
