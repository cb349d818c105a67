"""Tiny Transformers models with random weights and a real byte-level tokenizer."""

import itertools
import string

import pytest

SPECIAL = ["<s>", "</s>"]
REAL_WORDS = "cat dog river window garden doctor width problem moon earth shirt the and of".split()  # noqa: SIM905
AWKWARD = ["NA", "null", "None", "nan", "True", "=sum", "Width", "42", "ab1", "Ġbird", "The"]
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4}
ATTENTION = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
GEMMA_4 = (
    SHAPE
    | ATTENTION
    | {
        "head_dim": 8,
        "global_head_dim": 8,
        "sliding_window": 8,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "hidden_size_per_layer_input": 8,
    }
)
RECENT = ("gemma4", "gemma4_text", "deepseek_v4")  # newer than the oldest supported Transformers
ARCHITECTURES = {
    "llama": SHAPE | ATTENTION,
    "mistral": SHAPE | ATTENTION | {"sliding_window": 8},
    "gemma2": SHAPE
    | ATTENTION
    | {
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 8,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "gpt2": {"n_embd": 32, "n_layer": 4, "n_head": 4, "n_positions": 512},
    "gpt_neox": SHAPE | {"num_attention_heads": 4, "max_position_embeddings": 512},
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 4,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 2]],
        "max_position_embeddings": 64,
    },
    "bloom": {"hidden_size": 32, "n_layer": 4, "n_head": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 4, "state_size": 4},
    "gemma4": {"text_config": GEMMA_4},
    "gemma4_text": GEMMA_4,
    "mistral3": {
        "text_config": SHAPE | ATTENTION | {"model_type": "mistral", "head_dim": 8},
        "vision_config": {"model_type": "pixtral", "num_attention_heads": 2}
        | SHAPE
        | {"num_hidden_layers": 1, "image_size": 28, "patch_size": 14},
    },
    "mixtral": SHAPE | ATTENTION | {"num_local_experts": 4},
    "opt": {  # as OPT-350m, whose last layer is narrower than the others
        "hidden_size": 32,
        "word_embed_proj_dim": 16,
        "do_layer_norm_before": False,
        "ffn_dim": 64,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "max_position_embeddings": 512,
    },
    "lfm2": SHAPE | ATTENTION | {"layer_types": ["conv", "full_attention"] * 2},
    "mpt": {"d_model": 32, "n_heads": 4, "n_layers": 4, "max_seq_len": 64},
    "gemma3n_text": SHAPE
    | ATTENTION
    | {
        "head_dim": 8,
        "num_kv_shared_layers": 0,
        "hidden_size_per_layer_input": 8,
        "laurel_rank": 4,
        "activation_sparsity_pattern": [0.0] * 4,
    },
    "deepseek_v4": {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "head_dim": 16,
        "q_lora_rank": 8,
        "o_lora_rank": 8,
        "o_groups": 2,
        "moe_intermediate_size": 16,
        "n_routed_experts": 8,
        "index_n_heads": 2,
        "index_head_dim": 16,
    },
    "bert": SHAPE | {"num_attention_heads": 4},
}


def make_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    made_up = ["".join(parts) for parts in itertools.product("bdkmz", "aiou", "fgpvx", "ae")]
    words = [*REAL_WORDS, *(f"Ġ{word}" for word in REAL_WORDS), *AWKWARD]
    words += [*made_up, *(f"Ġ{word}" for word in made_up)]
    tokens = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *words]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges=[], ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def make_sentencepiece_tokenizer():
    """As Llama-2's: it puts a space before a text, and falls back on bytes."""
    from transformers import LlamaTokenizer

    merges = [("▁", letter) for letter in string.ascii_lowercase]
    merges += [(f"▁{first}", second) for first in "bdgkmprstz" for second in string.ascii_lowercase]
    tokens = [*SPECIAL, "<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "."]
    tokens += [*string.ascii_letters, *map("".join, merges)]
    return LlamaTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=merges)


def make_model(folder, architecture="llama", seed=0, stored="float32", tokenizer=None, **overrides):
    """Save a model in `folder`. Its embedding table has five rows with no token."""
    import torch
    import transformers

    if architecture in RECENT and architecture not in transformers.CONFIG_MAPPING:
        pytest.skip(f"Transformers {transformers.__version__} has no {architecture}.")
    tokenizer = tokenizer or make_tokenizer()
    ids = {"vocab_size": len(tokenizer) + 5, "bos_token_id": 0, "eos_token_id": 1}
    options = dict(ARCHITECTURES[architecture])
    if architecture.startswith(("gemma3n", "gemma4")):
        ids["vocab_size_per_layer_input"] = ids["vocab_size"]
    if "text_config" in options:
        options["text_config"] = options["text_config"] | ids | overrides
    else:
        options |= ids | overrides
    config = transformers.AutoConfig.for_model(architecture, **options)
    kind = {"bert": "MaskedLM", "mistral3": "ImageTextToText"}.get(architecture, "CausalLM")
    model = getattr(transformers, f"AutoModelFor{kind}").from_config(config)
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        # Wide weights, and norms that are not all ones, so that a wrong mask or norm shows.
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.ndim in (2, 3) and "conv" not in name and "A_log" not in name:
                weight.copy_(0.15 * noise)
            elif weight.ndim == 1:
                weight.copy_(0.1 * noise + (name.endswith("weight") and architecture != "gemma2"))
    model.to(getattr(torch, stored)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
