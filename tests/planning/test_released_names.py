"""What a release pickled, for a Slurm job or for a user, can still be found."""

import pickle

import pytest


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("slurm", "work_in_job"),
        ("worker", "Assignment"),
        ("verification", "Verification"),
        ("recomputing", "Activations"),
        ("costs.plans", "StudyPlan"),
        ("costs.span", "Span"),
    ],
)
def test_a_pickled_name_is_found(module, name):
    assert pickle.loads(f"cnmph_db.runner.{module}\n{name}\n.".encode()).__name__ == name
