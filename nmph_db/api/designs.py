"""`nmph_db.designs`: what is built in."""

import pandas as pd

from nmph_db.config.built_in import BUILT_IN, PROBING


def designs() -> pd.DataFrame:
    """The built-in designs. Each that has a test also exists with `_apart` after its name.

    >>> nmph_db.designs().set_index("condition").study["spaced"]
    '(x y ? ?) × (r − 1)'
    """
    built_in = [*BUILT_IN.values(), *PROBING.values()]
    rows = [(d.name, d.study_text, d.test_text, d.description) for d in built_in]
    return pd.DataFrame(rows, columns=["condition", "study", "test", "description"])
