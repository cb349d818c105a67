"""Token text, eligibility and the choice of BOS."""

import json
import shutil

import pytest
from transformers import LlamaTokenizer

from nmph_db import ModelError
from nmph_db.lm import vocabulary
from nmph_db.lm.identity import identify
from nmph_db.lm.source import locate


def test_a_sentencepiece_tokenizer_keeps_its_leading_spaces():
    tokens = [
        "<unk>",
        "<s>",
        "</s>",
        "<0x00>",
        "<0xE2>",
        "▁",
        "a",
        "▁a",
        "cat",
        "▁cat",
        "▁▁ox",
        "▁é",
    ]
    tokenizer = LlamaTokenizer(vocab={t: i for i, t in enumerate(tokens)}, merges=[("▁", "a")])
    decoded = vocabulary.decode_tokens(tokenizer, len(tokens))
    shown = [vocabulary.shown(text) for text in decoded.values()]
    assert shown == [*tokens[:3], "␀", "<<0xE2>>", *tokens[5:]]
    assert vocabulary.word_ids(decoded, vocabulary.special_ids(tokenizer)).tolist() == [8, 9]


def test_rows_with_no_token_are_never_eligible(model):
    identity = identify(locate(model))
    assert len(identity.token_texts) == identity.info.vocab_size - 5
    assert identity.word_ids().max() < len(identity.token_texts)


def test_the_wordnet_list():
    lemmas = vocabulary.wordnet_lemmas()
    assert len(lemmas) == 77_503 and {"astern", "poser", "volution", "raj"} <= lemmas


def test_bos_is_the_tokenizers_else_the_configs_else_eos(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")

    def bos_after(file, **changes):
        path = folder / file
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
        info = identify(locate(str(folder))).info
        return info.bos_id, info.bos_source

    assert bos_after("config.json", bos_token_id=7, eos_token_id=None) == (0, "tokenizer")
    assert bos_after("tokenizer_config.json", bos_token=None) == (7, "config")
    assert bos_after("config.json", bos_token_id=None) == (1, "eos")
    with pytest.raises(ModelError, match="neither a BOS nor an EOS"):
        bos_after("tokenizer_config.json", eos_token=None)
