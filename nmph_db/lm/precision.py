"""Keep float32 arithmetic at full precision, whatever the process has been told to prefer.

Training scripts and some containers turn on TF32 or autocast, which keep three digits of seven.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from nmph_db.errors import ComputeError


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """The caller's own settings come back afterwards."""
    with ExitStack() as undo:
        # torch 2.9 added a switch to each library. The general one cannot be read if they disagree.
        for library in (torch.backends.cuda, torch.backends.mkldnn):
            products = getattr(library, "matmul", None)
            if products and (before := getattr(products, "fp32_precision", None)):
                undo.callback(setattr, products, "fp32_precision", before)
                products.fp32_precision = "ieee"
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        undo.enter_context(torch.autocast(device.type, enabled=False))
        yield


def require_full_precision(device: torch.device) -> None:
    """Refuse a device whose library rounds its inputs even when torch says not to."""
    size = 256  # smaller products may not reach the hardware that rounds
    values = torch.full((size, size), 1 + 2**-20, dtype=torch.float32, device=device)
    with full_precision(device):
        product = values @ torch.eye(size, dtype=torch.float32, device=device)
    if not torch.equal(product, values):
        raise ComputeError(
            f"Matrix products on {device} are rounded to less than float32. Unset "
            "NVIDIA_TF32_OVERRIDE and ONEDNN_DEFAULT_FPMATH_MODE, and start again."
        )
