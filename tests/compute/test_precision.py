"""A process that prefers speed to precision gets the same numbers, and keeps its settings."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import nmph_db
from nmph_db.lm.loading import choose_device
from nmph_db.lm.precision import full_precision
from tests.helpers import SEARCH_ONLY, assert_same_results, nmph


@contextmanager
def autocast():
    kind = choose_device(None).type
    with torch.autocast(kind, torch.bfloat16):
        yield
        assert torch.is_autocast_enabled(kind)


@contextmanager
def tf32_everywhere():
    torch.set_float32_matmul_precision("high")
    try:
        yield
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision("highest")


@contextmanager
def tf32_in_cublas():
    products = torch.backends.cuda.matmul
    if not hasattr(products, "fp32_precision"):
        pytest.skip("torch is older than 2.9")
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        yield
        assert products.fp32_precision == "tf32"
    finally:
        products.fp32_precision = before


@contextmanager
def changed(read, write, value):
    before = read()
    write(value)
    try:
        yield
        assert read() == value
    finally:
        write(before)


@contextmanager
def default_device():
    torch.set_default_device("meta")
    try:
        yield
        assert torch.empty(0).is_meta
    finally:
        torch.set_default_device(None)
        vars(torch._GLOBAL_DEVICE_CONTEXT).clear()  # or torch 2.6 fails at get_default_device


@contextmanager
def other_kernels():
    read, write = torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms
    with changed(read, write, True), sdpa_kernel(SDPBackend.MATH), torch.no_grad():
        yield
        assert not torch.backends.cuda.flash_sdp_enabled() and not torch.is_grad_enabled()


default_dtype = partial(changed, torch.get_default_dtype, torch.set_default_dtype)
SETTINGS = {
    "autocast": autocast,
    "tf32 everywhere": tf32_everywhere,
    "tf32 in cublas": tf32_in_cublas,
    "bfloat16": partial(default_dtype, torch.bfloat16),
    "float64": partial(default_dtype, torch.float64),
    "default device": default_device,
    "inference mode": torch.inference_mode,
    "other kernels": other_kernels,
}
OPTIONS = SEARCH_ONLY | {"per_group": 1, "repetitions": "1-3", "interference_sample": 4}
OPTIONS |= {"lesion": "induction:3", "measures": "drift", "metric": "standardized"}


@pytest.fixture(scope="module")
def undisturbed(model, tmp_path_factory):
    db = nmph_db.connect(tmp_path_factory.mktemp("undisturbed") / "store.db")
    return db.run(model, progress=False, **OPTIONS)


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_callers_settings_change_no_number(setting, model, undisturbed, tmp_path, caplog):
    vectors = undisturbed.vectors(condition="lesioned", standardized=True)
    nmph_db.free_model()
    with SETTINGS[setting]():
        run = nmph_db.connect(tmp_path / "store.db").run(model, progress=False, **OPTIONS)
        assert run.vectors(condition="lesioned", standardized=True).equals(vectors)
        assert run.verify(samples=1).passed
        assert nmph_db.plan(model, **OPTIONS).planned
    assert_same_results(run, undisturbed, tolerance=0)
    assert "runs without" not in caplog.text


def test_products_that_stay_rounded_are_refused(model, tmp_path, monkeypatch):
    nmph_db.free_model()
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.half().float().matmul(b))
    finished = nmph("run", model, "--db", tmp_path / "store.db")
    assert (finished.code, "rounded to less than float32" in finished.err) == (1, True)


def switches():
    backends = torch.backends
    libraries = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    libraries += (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)
    return [library.fp32_precision for library in libraries]


has_switches = pytest.mark.skipif(
    not hasattr(torch.backends, "fp32_precision"), reason="torch is older than 2.9"
)


@has_switches
@pytest.mark.parametrize("general", ["none", "tf32", "bf16"])
def test_convolutions_and_recurrent_layers_keep_every_digit_too(general):
    with torch.backends.flags(fp32_precision=general):
        before = switches()
        with full_precision(torch.device("cpu")):
            assert switches() == ["ieee"] * 6
        assert switches() == before


@has_switches
def test_a_setting_that_was_inherited_is_still_inherited_afterwards():
    torch.backends.cuda.matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"
    untouched = switches()
    with torch.backends.flags(fp32_precision="ieee"):
        inherited = switches()  # in some versions, cuDNN's have values of their own
    assert inherited[0] == inherited[3] == "ieee"
    with torch.backends.flags(fp32_precision="tf32"), full_precision(torch.device("cpu")):
        pass
    assert switches() == untouched
    with torch.backends.flags(fp32_precision="ieee"):
        assert switches() == inherited


@has_switches
def test_onednns_general_switch_is_overridden_and_leaves_no_trace():
    torch.backends.mkldnn.matmul.fp32_precision = "none"
    untouched = switches()
    with torch.backends.mkldnn.flags(True, fp32_precision="bf16"):
        with full_precision(torch.device("cpu")):
            assert switches() == ["ieee"] * 6
        assert switches()[3] == "bf16"
    assert switches() == untouched


@has_switches
def test_the_older_flag_for_cublas_comes_back_alone():
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        before = switches()
        with full_precision(torch.device("cpu")):
            assert not torch.backends.cuda.matmul.allow_tf32
        assert torch.backends.cuda.matmul.allow_tf32
        assert switches()[3] != "tf32" and switches()[:3] == before[:3]
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
