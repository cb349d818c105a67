"""python -m benchmarks [PART ...] [--device cuda]: print a Markdown table of measured ratios."""

import argparse
import tempfile
import time
from importlib import import_module
from pathlib import Path

import torch

from benchmarks import harness
from benchmarks.harness import Bench
from benchmarks.shapes import SHAPES, write_checkpoint

PARTS = (
    "passes",
    "designs",
    "items",
    "probes",
    "factors",
    "search",
    "whole_run",
    "onednn",
    "storage",
    "upgrade",
    "planning",
    "analysis",
    "viewer",
    "rates",
    "killed_worker",
    "large_models",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all if left out")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M",
        help=f"a model, or one of these shapes with random weights: {', '.join(SHAPES)}",
    )
    parser.add_argument(
        "--beside",
        type=lambda path: Path(path).resolve(),
        help="a checkout of an earlier release, for some parts to be compared with",
    )
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="time the model on one thread and in CPU time, for a machine that is busy",
    )
    arguments = parser.parse_args()
    if arguments.cpu_time:
        torch.set_num_threads(1)
        harness.clock = time.process_time
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    print("| work | nmph-db | baseline | result | target | met |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model, device = arguments.model, arguments.device
        if model in SHAPES:
            model = write_checkpoint(model, Path(folder), device)
        for part in arguments.parts or PARTS:
            with tempfile.TemporaryDirectory() as own_folder:
                bench = Bench(model, device, Path(own_folder), arguments.beside)
                for row in import_module(f"benchmarks.{part}").measure(bench):
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
