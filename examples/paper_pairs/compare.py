"""Show how many of the paper's example pairs land in their published similarity groups."""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import pandas as pd

import nmph_db

MODELS = {
    2: "meta-llama/Llama-2-7b-hf",
    3: "meta-llama/Llama-3.1-8B",
    4: "meta-llama/Llama-3.2-1B",
    5: "mistralai/Mistral-7B-v0.1",
    6: "meta-llama/Llama-3.2-3B",
    7: "google/gemma-2-9b",
    9: "meta-llama/Llama-2-7b-hf",
    10: "meta-llama/Llama-3.2-1B",
}
GROUP_WIDTH = 0.05


def compare(db, table, model, device):
    run = db.run(
        model,
        f"table{table}",
        pairs=Path(__file__).with_name(f"table{table}.csv"),
        shared_words=True,  # skips what is not one token, and keeps the spelling of the rest
        repetitions=1,
        interference_sample=0,
        device=device,
        progress=False,
    )
    pairs = run.pairs()
    groups_away = (
        pairs["initial_similarity"] // GROUP_WIDTH
        - (pairs["published_group"] / GROUP_WIDTH).round()
    )
    return {
        "table": table,
        "model": model,
        "skipped": len(run.skipped()),
        "scored": len(pairs),
        "in group": int((pairs["similarity_group"] == pairs["published_group"]).sum()),
        "within one group": int((groups_away.abs() <= 1).sum()),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=int, help="2-7, 9 or 10; all if left out")
    parser.add_argument("--model", help="in place of each table's own")
    parser.add_argument("--device", help="cpu, mps, cuda or cuda:N")
    asked = parser.parse_args(arguments)
    if unknown := set(asked.tables) - set(MODELS):
        parser.error(f"table {min(unknown)} has no pairs")
    tables, rows = dict.fromkeys(asked.tables or MODELS), []
    with tempfile.TemporaryDirectory() as folder, nmph_db.connect(Path(folder, "pairs.db")) as db:
        for table in tables:
            try:
                rows.append(compare(db, table, asked.model or MODELS[table], asked.device))
            except nmph_db.NmphError as error:
                print(f"Table {table}: {error}", file=sys.stderr)
    if rows:
        print(pd.DataFrame(rows).to_string(index=False))
    return 0 if len(rows) == len(tables) else 2


if __name__ == "__main__":
    logging.getLogger("nmph_db").setLevel(logging.ERROR)  # the advice is for users' own lists
    sys.exit(main())
