"""Tiny checkpoints of the paper's architectures and of Pythia's, with seeded random weights."""

from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 512
WINDOW = 16
# Wide enough for a GPU to use the kernels that it has for real models.
_SHAPE = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 2048,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
# Gemma's caps are low, so that leaving one out shows.
_CAPS = {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
HUGE_SCORES = "Pythia with huge attention scores"
ARCHITECTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "Llama": ("llama", {}),
    "Mistral beyond its window": ("mistral", {"sliding_window": WINDOW}),
    "Gemma-2": ("gemma2", {"sliding_window": WINDOW, "query_pre_attn_scalar": 64, **_CAPS}),
    HUGE_SCORES: ("gpt_neox", {}),
}


def save(name: str, folder: Path) -> None:
    """In bfloat16, so that it can be loaded with full or with compact weights."""
    kind, options = ARCHITECTURES[name]
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        network = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **_SHAPE, **options))
        # Wide weights, and norms that are not all alike, so that a wrong mask or norm shows.
        for weight in network.parameters():
            if weight.ndim == 1:
                weight.add_(0.1 * torch.randn_like(weight))
            else:
                weight.normal_(std=0.06)
        if name == HUGE_SCORES:
            _raise_scores(network)
    network.to(torch.bfloat16).save_pretrained(folder)
    texts = ["<s>", "</s>", "a", "b", *(f"t{number}" for number in range(4, VOCABULARY))]
    words = Tokenizer(models.WordLevel({text: index for index, text in enumerate(texts)}, "a"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="</s>")
    tokenizer.save_pretrained(folder)


def _raise_scores(network: Any) -> None:
    """To about 70,000, like Pythia-14m's, for which CUDA's fused attention gave wrong gradients."""
    for block in network.gpt_neox.layers:
        # Axes: head; query, key or value; dimension. The last dimension is not rotated.
        projection = block.attention.query_key_value
        projection.bias.view(4, 3, 64)[:, :2, -1] = 750
        projection.weight.view(4, 3, 64, -1)[:, 1, -1] = 0  # all keys gain alike, so none takes all
