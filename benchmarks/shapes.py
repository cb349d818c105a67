"""Checkpoints with the shapes of the paper's largest models, and random bfloat16 weights."""

import itertools
import json
import string
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, PreTrainedTokenizerFast

from nmph_db.lm.identity import outline


class Shape(NamedTuple):
    architecture: str
    options: dict  # what differs from Transformers' default for the architecture
    most_repetitions: int


LLAMA_8B = {
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}
GEMMA_9B = {
    "hidden_size": 3584,
    "intermediate_size": 14336,
    "num_hidden_layers": 42,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
}
PAPERS_SHAPES = {
    "Llama-2-7B": Shape("llama", {"max_position_embeddings": 4096}, 2_000),
    "Llama-3.1-8B": Shape("llama", LLAMA_8B, 20_000),
    "Mistral-7B": Shape("mistral", {}, 15_000),
    "Gemma-2-9B": Shape("gemma2", GEMMA_9B, 4_000),
}
# For trying a benchmark's own code in seconds.
TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 17_600,
    "max_position_embeddings": 1024,
}
SHAPES = PAPERS_SHAPES | {"tiny": Shape("llama", TINY, 500)}


def write_checkpoint(name, parent, device, blocks=None):
    """A file for each weight, so that the whole is never in memory. Returns its folder."""
    shape, folder = SHAPES[name], parent / name
    depth = {"num_hidden_layers": blocks} if blocks else {}
    config = AutoConfig.for_model(shape.architecture, **shape.options | depth)
    config.save_pretrained(folder)
    three_letter_words().save_pretrained(folder)
    generator, files = torch.Generator(device).manual_seed(0), {}
    for weight, placeholder in outline(config).named_parameters():
        values = torch.ones(placeholder.shape, device=device)  # bfloat16 is slow to draw
        if values.ndim > 1:
            values.normal_(std=0.02, generator=generator)
        files[weight] = f"{weight}.safetensors"
        save_file({weight: values.bfloat16()}, folder / files[weight], metadata={"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return str(folder)


def three_letter_words():
    words = map("".join, itertools.product(string.ascii_lowercase, repeat=3))
    ids = {text: index for index, text in enumerate(["<s>", "</s>", "a", "b", *words])}
    tokenizer = Tokenizer(models.WordLevel(ids, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")
