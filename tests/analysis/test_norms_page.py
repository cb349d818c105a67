"""The lines of docs/norms.md, on tiny models and a made-up file of the same shape."""

import re
from pathlib import Path

import numpy as np
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "norms.md"


@pytest.mark.slow
def test_the_page_leads_from_a_file_to_a_result(tiny_models, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    words = [f"{a}{b}{c}a" for a in "bdk" for b in "aiou" for c in "fgp"]
    pairs = [random.choice(words, 2, replace=False) for _ in range(60)]
    pairs += [pairs[0], ["cat", "cat"], ["cat", "unsplittable"]]
    rows = [f"{x},{y},{random.uniform(0, 10):.2f}" for x, y in pairs]
    monkeypatch.chdir(tmp_path)
    Path("wordsim353_combined.csv").write_text("\n".join(["Word 1,Word 2,Human (mean)", *rows]))
    (code,) = re.findall(r"^```python skip\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    assert len(code.splitlines()) < 10
    for real, tiny in (("distilgpt2", "gpt2"), ("HuggingFaceTB/SmolLM2-135M", "llama")):
        code = code.replace(real, tiny_models(tiny))
    names = {}
    with pytest.warns():
        exec(compile(code, PAGE.name, "exec"), names)
    distinct = len({tuple(pair) for pair in pairs[:60]})
    assert names["effects"].run.nunique() == 2 and names["effects"].q.notna().all()
    assert set(names["differences"].n) == {distinct}
    assert Path("rating.png").stat().st_size
