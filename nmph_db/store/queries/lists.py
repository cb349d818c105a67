"""What a run keeps of the pair list and the word list that it was given."""

from typing import Any

import pandas as pd

from nmph_db.store.queries.view import SKIPPED_ROWS, RunView
from nmph_db.store.queue import planning

# Keys of `run.origin`, which the oldest runs lack.
DIGESTS = {"pairs": "pairs_digest", "vocabulary": "vocabulary_digest"}


def skipped(run: RunView) -> pd.DataFrame:
    types = {"row": "int64", "text": "string", "reason": "string", "list": "string"}
    return pd.DataFrame(run.row.origin.get(SKIPPED_ROWS, []), columns=list(types)).astype(types)


def same_list(option: str, run: RunView, other: RunView) -> bool:
    """Whether `pairs` or `vocabulary` was one list, whichever ids each tokenizer gave it."""
    if any(f"{option}_source" not in each.row.origin for each in (run, other)):
        return False
    digests = [each.row.origin.get(DIGESTS[option]) for each in (run, other)]
    if digests[0] is not None and digests[0] == digests[1]:
        return True
    tokenizers_differ = run.model.tokenizer_hash != other.model.tokenizer_hash
    return tokenizers_differ and _as_text(option, run) == _as_text(option, other)


def _as_text(option: str, run: RunView) -> list[Any]:
    texts = run.token_text()
    if option == "vocabulary":
        return sorted(texts[token_id] for token_id in run.token_ids().tolist())
    supplied = planning.supplied_rows(run.store, run.id)
    return [(texts[pair.x_id], texts[pair.y_id], pair.extras) for pair in supplied]
