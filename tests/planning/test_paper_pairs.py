"""The paper's example pairs, and the script that compares them with their published groups."""

import runpy
from pathlib import Path

import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from nmph_db import RunConfig
from nmph_db.inputs.pairs import read_pairs

FOLDER = Path(__file__).parents[2] / "examples" / "paper_pairs"


@pytest.mark.parametrize("table", [2, 3, 4, 5, 6, 7, 9, 10])
def test_each_table_has_three_pairs_in_every_group(table):
    pairs = read_pairs(FOLDER / f"table{table}.csv").pairs
    edges = RunConfig.create(model="any").similarity_groups.lower_edges
    assert [pair.extras["published_group"] for pair in pairs] == sorted([*edges] * 3)


def test_the_script_counts_hits_and_outlasts_missing_tokens(model, tmp_path, capsys):
    tokenizer, network = (
        AutoTokenizer.from_pretrained(model),
        AutoModelForCausalLM.from_pretrained(model),
    )

    def group(x, y):
        ids = torch.tensor([tokenizer.convert_tokens_to_ids(["<s>", x, y])])
        states = network(ids, output_hidden_states=True).hidden_states[-1][0]
        return torch.cosine_similarity(states[1], states[2], dim=0).item() // 0.05 * 0.05

    shifts = {("cat", "dog"): 0, ("moon", "window"): 0.05, ("earth", "shirt"): -0.2}
    rows = [(*pair, round(group(*pair) + shift, 2)) for pair, shift in shifts.items()]
    table = pd.DataFrame([*rows, ("cat", "UUFFIX", 0.3)], columns=["x", "y", "published_group"])
    table.to_csv(tmp_path / "table4.csv", index=False)
    (script := tmp_path / "compare.py").write_text((FOLDER / "compare.py").read_text())
    assert runpy.run_path(str(script))["main"](["4", "5", "--model", model]) == 2
    out, err = capsys.readouterr()
    assert out.split()[-4:] == ["1", "3", "1", "2"]
    assert "Table 5:" in err
