"""The recipe for human ratings, on tiny models and a made-up file of the same shape."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.helpers import nmph

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_recipe_leads_from_a_file_to_an_answer(tiny_models, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    words = [f"{a}{b}{c}a" for a in "bdk" for b in "aiou" for c in "fgp"]
    pairs = [random.choice(words, 2, replace=False) for _ in range(60)]
    pairs += [pairs[0], ["cat", "cat"], ["cat", "unsplittable"]]
    rows = [f"{x},{y},{random.uniform(0, 10):.2f}" for x, y in pairs]
    monkeypatch.chdir(tmp_path)
    folder = Path("examples")
    folder.mkdir()
    (folder / "wordsim353_combined.csv").write_text(
        "\n".join(["Word 1,Word 2,Human (mean)", *rows])
    )
    study = (ROOT / "examples" / "ratings.toml").read_text()
    for real, tiny in (("distilbert/distilgpt2", "gpt2"), ("HuggingFaceTB/SmolLM2-135M", "llama")):
        model = tmp_path / Path(real).name  # the runs are named after the models
        shutil.copytree(tiny_models(tiny), model)
        study = study.replace(real, str(model))
    (folder / "ratings.toml").write_text(study)
    page = (ROOT / "docs" / "recipes.md").read_text()
    (commands,) = re.findall(r"^nmph run --config examples/ratings.toml\n.*", page, re.MULTILINE)
    for line in commands.splitlines():
        result = nmph(*shlex.split(line)[1:])
        assert result.code == 0, result.err
    answers = pd.read_csv("report/tables/answers.csv")
    assert answers.run.tolist() == ["distilgpt2", "SmolLM2-135M"]
    assert set(answers.n) == {len({tuple(pair) for pair in pairs if pair[0] != pair[1]})}
    assert answers.q.notna().all() and answers.difference.notna().tolist() == [False, True]
