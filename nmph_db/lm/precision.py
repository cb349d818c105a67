"""Compute under torch's own defaults and at full precision, whatever the process prefers.

Training scripts and some containers turn on TF32 or autocast, which keep three digits of seven.
They also change the default dtype or device, turn gradients off, or choose other kernels.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from nmph_db.errors import ComputeError


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """The caller's own settings come back afterwards."""
    with ExitStack() as undo:
        _hold(undo, torch.get_default_dtype, torch.set_default_dtype, torch.float32)
        if torch.empty(0).device.type != "cpu":  # the context slows every operation a little
            undo.enter_context(torch.device("cpu"))
        undo.enter_context(torch.inference_mode(False))  # or a loaded model could give no gradient
        for kind in {"cpu", device.type}:
            undo.enter_context(torch.autocast(kind, enabled=False))
        _use_default_kernels(undo)
        if hasattr(torch.backends, "fp32_precision"):
            _override_switches(undo)
        else:  # before torch 2.9
            _hold_attribute(undo, torch.backends.cudnn, "allow_tf32", False)
            _hold_matmul_precision(undo)
        yield


def _hold(
    undo: ExitStack, read: Callable[[], Any], write: Callable[[Any], Any], value: Any
) -> None:
    if (before := read()) != value:
        undo.callback(write, before)
        write(value)


def _hold_attribute(undo: ExitStack, owner: object, name: str, value: object) -> None:
    """An older torch may lack the setting."""
    _hold(undo, partial(getattr, owner, name, value), partial(setattr, owner, name), value)


def _hold_matmul_precision(undo: ExitStack) -> None:
    _hold(undo, torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest")


def _use_default_kernels(undo: ExitStack) -> None:
    """Other kernels round otherwise, which can change the pairs that a seed gives."""
    backends, cuda = torch.backends, torch.backends.cuda
    for owner, name, default in (
        (backends.mkldnn, "enabled", True),
        (backends.cudnn, "benchmark", False),
        (cuda.matmul, "allow_fp16_accumulation", False),
        (cuda.matmul, "allow_fp16_reduced_precision_reduction", True),
        (cuda.matmul, "allow_bf16_reduced_precision_reduction", True),
    ):
        _hold_attribute(undo, owner, name, default)
    # Despite their place, these choose the attention kernels of a CPU too.
    _hold(undo, cuda.flash_sdp_enabled, cuda.enable_flash_sdp, True)
    _hold(undo, cuda.mem_efficient_sdp_enabled, cuda.enable_mem_efficient_sdp, True)
    _hold(undo, cuda.math_sdp_enabled, cuda.enable_math_sdp, True)
    _hold(
        undo,
        cuda.fp16_bf16_reduction_math_sdp_allowed,
        cuda.allow_fp16_bf16_reduction_math_sdp,
        False,
    )
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    insist = partial(torch.use_deterministic_algorithms, warn_only=warn_only)
    _hold(undo, torch.are_deterministic_algorithms_enabled, insist, False)


def _override_switches(undo: ExitStack) -> None:
    """Set torch's tree of switches from the top, so that those which inherit are seldom written.

    A switch reads as its parent unless it has a value of its own.
    """
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    products = backends.cuda.matmul, mkldnn.matmul
    for switch in (backends, cudnn, *products, cudnn.conv, cudnn.rnn, mkldnn.conv, mkldnn.rnn):
        if switch.fp32_precision != "ieee":
            undo.callback(_restore_switch, switch, switch.fp32_precision)
            switch.fp32_precision = "ieee"
    # torch refuses a product while its older setting disagrees with the switches.
    if torch.get_float32_matmul_precision() != "highest":
        for switch in products:  # the older setter writes to both
            undo.callback(setattr, switch, "fp32_precision", "none")
        _hold_matmul_precision(undo)


def _restore_switch(switch: Any, before: str) -> None:
    """It may have had its value from oneDNN's general switch, which has no setter."""
    switch.fp32_precision = "none"
    if switch.fp32_precision != before:
        switch.fp32_precision = before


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
