"""The shapes of the paper's models, with random bfloat16 weights that are kept compact.

python -m benchmarks.large_models Llama-2-7B [--blocks 2] [--device cuda]

That takes a few search steps and short trials in float32. On a GPU, `make bench` also times a full
grid and a long prompt. The checkpoint, of up to 19 GB, is written to a temporary folder.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from psutil import Process
from safetensors.torch import save_file
from transformers import AutoConfig

import nmph_db
from benchmarks.harness import extra_memory, figure, timed
from nmph_db.lm.identity import outline
from tests.tiny import make_tokenizer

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
# The architecture, what differs from Transformers' default for it, and the largest `r` to try.
SHAPES = {
    "Llama-2-7B": ("llama", {"max_position_embeddings": 4096}, 2_000),
    "Llama-3.1-8B": ("llama", LLAMA_8B, 20_000),
    "Mistral-7B": ("mistral", {}, 15_000),
    "Gemma-2-9B": ("gemma2", GEMMA_9B, 4_000),
}
PAIRS = [(300 + n, 400 + n) for n in range(20)]
SEARCH = {"groups": "0.3:0.35:0.05", "per_group": 1, "max_steps": 3, "patience": 1}
SHORT_WORK = {
    "a few `gcg` steps": SEARCH | {"candidates": 32, "repetitions": 1},
    "two pairs up to `r` = 10": {"pairs": PAIRS[:2], "repetitions": "1,2,5,10"},
}


def measure(bench):
    if not bench.device.startswith("cuda"):
        print("large_models is left out, as it needs --device cuda.", file=sys.stderr)
        return
    for name, (_, _, largest) in SHAPES.items():
        long_work = {
            f"{len(PAIRS)} pairs, default grid": {"pairs": PAIRS},
            f"one pair at `r` = {largest:,}": {"pairs": PAIRS[:1], "repetitions": [1, largest]},
        }
        yield from one_shape(name, bench.device, SHORT_WORK | long_work)


def one_shape(name, device, work, blocks=None):
    """A row for each run. Its time may include loading, and its memory includes `verify`."""
    architecture, options, _ = SHAPES[name]
    depth = {"num_hidden_layers": blocks} if blocks else {}
    config = AutoConfig.for_model(architecture, **options | depth)
    with tempfile.TemporaryDirectory() as folder:
        model = write_checkpoint(config, Path(folder, name))
        with nmph_db.connect(Path(folder, "store.db")) as db:
            for index, (label, options) in enumerate(work.items()):
                options = options | {"device": device, "progress": False, "interference_sample": 0}
                options["weights"] = "compact"
                yield one_run(db, model, f"run {index}", options, f"{name}'s shape: {label}")
        nmph_db.free_model()


def one_run(db, model, name, options, label):
    device = options["device"]
    on_gpu = device.startswith("cuda")
    with extra_memory(device) as extra:
        before = torch.cuda.memory_allocated(device) if on_gpu else Process().memory_info().rss
        seconds, run = timed(lambda: db.run(model, name, **options))
        if len(run.pairs()):
            assert run.verify(samples=1, device=device).passed
    peak = before / 1e9 + extra[0] / 1e3
    done = f"{len(run.trajectory())} steps, {len(run.trials())} trials"
    return figure(label, f"{seconds:.3g} s", result=f"{done}; peak {peak:.1f} GB")


def write_checkpoint(config, folder):
    """A file for each weight, so that the whole is never in memory."""
    config.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    generator, files = torch.Generator().manual_seed(0), {}
    for name, placeholder in outline(config).named_parameters():
        values = torch.ones(placeholder.shape, dtype=torch.bfloat16)
        if values.ndim > 1:
            values.normal_(std=0.02, generator=generator)
        files[name] = f"{name}.safetensors"
        save_file({name: values}, folder / files[name], metadata={"format": "pt"})
    index = {"metadata": {}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return str(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--blocks", type=int, help="fewer than the model has, for a trial")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    for row in one_shape(arguments.shape, arguments.device, SHORT_WORK, arguments.blocks):
        print(" | ".join(filter(None, row)), flush=True)


if __name__ == "__main__":
    main()
