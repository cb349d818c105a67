"""Token text, eligibility and the choice of BOS."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from transformers import LlamaTokenizer
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

from nmph_db import ModelError
from nmph_db.inputs.tokens import TokenTable
from nmph_db.lm import vocabulary
from nmph_db.lm.identity import identify
from nmph_db.lm.loading import load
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


@pytest.mark.parametrize("adds_space", [False, True], ids=["gemma", "llama"])
def test_text_means_the_token_that_the_tokenizer_uses_and_not_a_byte_fallback(adds_space):
    # Gemma has its line break before the byte fallbacks, and its letters after them.
    tokens = ["<unk>", "<s>", "</s>", "\n", "<0x09>", "<0x0A>", "<0x20>", "<0x61>", "▁", "a"]
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = LlamaTokenizer(vocab=ids, merges=[], add_prefix_space=adds_space)
    decoded = vocabulary.decode_tokens(tokenizer, len(tokens))
    table = TokenTable(
        {index: vocabulary.shown(text) for index, text in decoded.items()},
        lambda text: tokenizer.encode(text, add_special_tokens=False),
    )
    found = [tokens[table.find(text)] for text in ("\n", "a", "▁", "\t")]
    assert found == ["\n", "a", "▁", "<0x09>"]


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


def test_a_config_classs_default_is_no_bos_but_a_run_keeps_the_one_it_stored(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    for file, removed in (
        ("config.json", ["bos_token_id", "eos_token_id"]),
        ("tokenizer_config.json", ["bos_token"]),
    ):
        written = json.loads((folder / file).read_text())
        (folder / file).write_text(json.dumps({k: written[k] for k in written.keys() - removed}))
    info = identify(locate(str(folder))).info
    assert (info.bos_id, info.bos_source) == (1, "eos")
    stored = replace(info, bos_id=7, bos_source="config")
    assert load(stored, "float32", torch.device("cpu")).info.bos_id == 7


def test_the_tokenizer_is_the_same_where_mistral_common_is_installed(
    tiny_models, tmp_path, monkeypatch
):
    pytest.importorskip("transformers.integrations.mistral.tokenizer")
    folder = shutil.copytree(tiny_models("mistral"), tmp_path / "model")
    expected = identify(locate(str(folder)))
    (folder / "tekken.json").write_text("{}")
    # All that installing it changes in Transformers' choice.
    names = "transformers.models.auto.tokenization_auto.TOKENIZER_MAPPING_NAMES"
    monkeypatch.setattr(names, {**TOKENIZER_MAPPING_NAMES, "mistral": "MistralCommonBackend"})
    available = "transformers.integrations.mistral.tokenizer.is_mistral_common_available"
    monkeypatch.setattr(available, lambda: True)
    found = identify(locate(str(folder)))
    assert (found.info, found.token_texts) == (expected.info, expected.token_texts)
