"""Tiny Transformers models with random weights and a real byte-level tokenizer."""

import itertools

SPECIAL = ["<s>", "</s>"]
REAL_WORDS = "cat dog river window garden doctor width problem moon earth shirt the and of".split()  # noqa: SIM905
AWKWARD = ["NA", "null", "None", "nan", "True", "=sum", "Width", "42", "ab1", "Ġbird", "The"]
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4}
ATTENTION = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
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
    "bloom": {"hidden_size": 32, "n_layer": 4, "n_head": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 4, "state_size": 4},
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


def make_model(folder, architecture="llama", seed=0, **overrides):
    """Save a model in `folder`. Its embedding table has five rows with no token."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM

    tokenizer = make_tokenizer()
    ids = {"vocab_size": len(tokenizer) + 5, "bos_token_id": 0, "eos_token_id": 1}
    config = AutoConfig.for_model(architecture, **ARCHITECTURES[architecture] | ids | overrides)
    kind = AutoModelForMaskedLM if architecture == "bert" else AutoModelForCausalLM
    model = kind.from_config(config)
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        # Wide weights, and norms that are not all ones, so that a wrong mask or norm shows.
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.ndim == 2 and "A_log" not in name:
                weight.copy_(0.15 * noise)
            elif weight.ndim == 1:
                weight.copy_(0.1 * noise + (name.endswith("weight") and architecture != "gemma2"))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
