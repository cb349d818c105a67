"""Keep float32 arithmetic at full precision, whatever the process has been told to prefer.

Training scripts and some containers turn on TF32 or autocast, which keep three digits of seven.
"""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from nmph_db.errors import ComputeError


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """The caller's own settings come back afterwards."""
    with ExitStack() as undo:
        if hasattr(torch.backends, "fp32_precision"):
            _override_switches(undo)
        else:  # before torch 2.9
            cudnn, before = torch.backends.cudnn, torch.get_float32_matmul_precision()
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            undo.callback(torch.set_float32_matmul_precision, before)
            cudnn.allow_tf32 = False
            torch.set_float32_matmul_precision("highest")
        undo.enter_context(torch.autocast(device.type, enabled=False))
        yield


def _override_switches(undo: ExitStack) -> None:
    """Set torch's tree of switches from the top, so that those which inherit are never written.

    A switch reads as its parent unless it has a value of its own. The public attributes do not
    reach every switch: oneDNN's general one writes to the root.
    """
    read, write = torch._C._get_fp32_precision_getter, torch._C._set_fp32_precision_setter
    libraries, operations = ("cuda", "mkldnn"), ("all", "matmul", "conv", "rnn")
    for switch in [("generic", "all"), *itertools.product(libraries, operations)]:
        if read(*switch) != "ieee":
            undo.callback(write, *switch, read(*switch))
            write(*switch, "ieee")
    # torch refuses a product while its older setting disagrees with the switches.
    if (older := torch.get_float32_matmul_precision()) != "highest":
        for library in libraries:  # the older setter writes to both
            undo.callback(write, library, "matmul", "none")
        undo.callback(torch.set_float32_matmul_precision, older)
        torch.set_float32_matmul_precision("highest")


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
