import itertools
import random
from decimal import Decimal

import numpy as np
import pytest

from nmph_db import InputError, RunConfig
from nmph_db.config import Groups
from nmph_db.config.grid import format_grid, parse_grid
from nmph_db.config.layers import band_layers, resolve_layer


def config(**options):
    return RunConfig.create(model="some/model", **options)


def test_default_edges_are_exact_decimals_and_half_open():
    groups = config().similarity_groups
    assert groups.edges == tuple(float(Decimal(n) / 100) for n in range(10, 100, 5))
    for index, edge in enumerate(groups.lower_edges):
        assert groups.index_of(edge) == index
        assert groups.index_of(np.nextafter(edge, 0)) == (index - 1 if index else None)
    assert groups.index_of(0.95) is None
    assert groups.midpoint(1) == 0.175


def test_equal_options_compare_equal_however_they_are_spelt():
    typed = config(
        groups=" 0.10:0.950:.05", repetitions="3, 2-4,", layer="-2", seed="7", tags="b,a"
    )
    given = config(repetitions=np.array([4, 2, 3]), layer=np.int64(-2), seed=7, tags=["a", "b"])
    assert typed == given
    assert typed.repetitions == (1, 2, 3, 4)
    assert str(Groups.parse("-0.0:1.0:0.50")) == "0:1:0.5"


def test_grids_survive_their_short_form():
    draw = random.Random(0)
    for _ in range(200):
        grid = tuple(sorted({1, *draw.choices(range(1, 40), k=draw.randrange(30))}))
        assert parse_grid(format_grid(grid)) == grid


def test_layers_and_bands():
    assert [resolve_layer(n, 30) for n in (0, -1, -31, "mid", "mid+1")] == [0, 30, 0, 15, 16]
    assert [band_layers(b, 30) for b in ("early", "mid", "late")] == [(1, 2), (15, 16), (28, 29)]
    for beyond in (31, -32):
        with pytest.raises(InputError, match="0 to 30"):
            resolve_layer(beyond, 30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_grup": 3}, "Did you mean 'per_group'"),
        ({"device": "cuda"}, "belongs to a runner"),
        ({"per_group": 0}, "per_group"),
        ({"per_group": True}, "needs a number"),
        ({"per_group": 10**6}, "limit of 1,000,000 pairs"),
        ({"strategy": "gcd"}, "'gcg'"),
        ({"repetitions": "1-1000000000"}, "1,000,000 repetitions"),
        ({"repetitions": "1-999999"}, "10,000 points"),
        ({"repetitions": range(1, 10**12)}, "10,000 points"),
        ({"repetitions": "5-2"}, "backwards"),
        ({"repetitions": "0"}, "outside the limits"),
        ({"repetitions": [1.5]}, "whole number"),
        ({"repetitions": ""}, "whole number"),
        ({"groups": "0.1-0.9"}, "start:stop:width"),
        ({"groups": "nan:1:0.1"}, "start:stop:width"),
        ({"groups": "0.9:0.1:0.1"}, "start < stop"),
        ({"groups": "0:1:0.3"}, "evenly"),
        ({"groups": "0:1:1e-30"}, "1,000 groups"),
        ({"layer": "last"}, "whole number"),
        ({"survey": True, "interference_sample": 0}, "need an interference_sample"),
        ({"control": True, "control_repetitions": "11"}, "not on the grid"),
        ({"control_repetitions": "2"}, "needs control"),
        ({"tags": ["a\0b"]}, "control character"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        config(**options)


def test_every_fault_is_listed_at_once():
    with pytest.raises(InputError, match=r"(?s)strategy.*seed.*colour"):
        config(strategy="x", seed="x", colour=1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"participants": 2}, "last"),
        ({"pairs": "list.csv"}, "last"),
        ({"pairs": "list.csv", "multi_token": "mean"}, "mean"),
        ({"pairs": "list.csv", "multi_token": False}, False),
        ({"pairs": "list.csv", "multi_token": "false"}, False),
        ({"pairs": "list.csv", "as_words": False}, None),
        ({}, None),
    ],
)
def test_as_words_keeps_long_words_unless_it_searches_or_is_told_not_to(options, expected):
    made = config(**{"as_words": True} | options)
    assert made.multi_token == expected
    assert RunConfig.create(**made.model_dump(mode="json")) == made == made.replace()


def nested(depth):
    value = "x y"
    for _ in range(depth):
        value = [value]
    return value


def own(**parts):
    return {"name": "mine", "study": "x y"} | parts


PAST_A_LIMIT = {
    "blocks": (lambda: {"designs": own(study=["x"] * 5_000_000)}, "100,000 items"),
    "items": (lambda: {"designs": own(study={"items": ["x"] * 5_000_000})}, "100,000 items"),
    "tests": (lambda: {"designs": own(test=["x"] * 5_000_000)}, "100,000 items"),
    "open quotes": (lambda: {"designs": own(study="'a " * 500_000)}, "not a symbol"),
    # The last of these has no study: it is never reached.
    "designs": (lambda: {"designs": [*(own(name=f"d{n}") for n in range(999)), {}]}, "of 100"),
    "heads": (lambda: {"lesion": "1.1," * 5_000_000}, "100,000 entries"),
    **{
        f"endless {name}": (lambda name=name: {name: itertools.repeat("1")}, "100,000 entries")
        for name in ("designs", "tags", "measures", "columns", "lesion", "repetitions")
    },
    **{
        f"nested {name}": (lambda name=name: {name: nested(50_000)}, name)
        for name in ("designs", "tags", "measures", "lesion", "repetitions", "layer", "seed")
    },
    **{
        f"nested {part}": (lambda part=part: {"designs": own(**{part: nested(50_000)})}, "Design")
        for part in ("name", "study", "test")
    },
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_gets_a_short_refusal(case):
    options, cause = PAST_A_LIMIT[case]
    with pytest.raises(InputError, match=cause) as refusal:
        config(**options())
    assert len(str(refusal.value)) < 1100


def test_the_limit_on_designs_counts_neither_repeats_nor_shams():
    designs = [own(name=f"d{n}") for n in range(100)]
    lesion = {"lesion": "0.0", "shams": 3}
    assert len(config(designs=[*designs, *designs, "paired", "sham3"], **lesion).designs) == 100
    with pytest.raises(InputError, match="limit of 100"):
        config(designs=[*designs, "list"], **lesion)
