"""python -m benchmarks [PART ...] [--device cuda]: print a Markdown table of measured ratios."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.shapes import SHAPES, write_checkpoint

PARTS = (
    "passes",
    "designs",
    "search",
    "screen",
    "whole_run",
    "storage",
    "large_store",
    "memory",
    "planning",
    "many_workers",
    "viewer",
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
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    print("| work | nmph-db | baseline | result | target | met |\n|---|---|---|---|---|---|")
    for part in arguments.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            model, device = arguments.model, arguments.device
            if model in SHAPES:
                model = write_checkpoint(model, Path(folder), device)
            bench = Bench(model, device, Path(folder))
            for row in import_module(f"benchmarks.{part}").measure(bench):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
