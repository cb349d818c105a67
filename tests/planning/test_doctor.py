"""`nmph doctor` passes here, and fails with the cause when a part is wrong."""

import socket
import sqlite3
import tempfile
from contextlib import closing
from importlib import metadata

import pytest
import torch

from nmph_db.lm import attention, compact, gradient, heads, kernels
from nmph_db.runner.doctor import arithmetic, tiny_models
from tests.helpers import nmph


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def only(monkeypatch):
    """Keeps the architectures whose names begin as given, with short prompts."""
    every = tiny_models.ARCHITECTURES
    monkeypatch.setattr(arithmetic, "GRIDS", {"paired": (1, 20), "random_apart": (1, 8)})

    def keep(*names):
        kept = {name: value for name, value in every.items() if name.startswith(names)}
        monkeypatch.setattr(tiny_models, "ARCHITECTURES", kept)

    return keep


def failures(*arguments):
    finished = nmph("doctor", *arguments)
    failed = [line for line in finished.out.splitlines() if line.startswith("FAILED")]
    assert finished.code == (1 if failed else 0), finished.err
    return "\n".join(failed)


def test_it_passes_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    finished = nmph("doctor")
    assert finished.code == 0, finished.out
    assert finished.out.count("agree within") == 8
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def scaled(function, factor):
    return lambda *arguments, **options: function(*arguments, **options) * factor


def ignore_window(monkeypatch):
    monkeypatch.setattr(attention.Visibility, "is_causal", lambda self, length: True)


def leave_out_cap(monkeypatch):
    monkeypatch.setattr(attention, "_capped", lambda scores, cap: scores)


def round_long_products(monkeypatch):
    """The prompts that are tried at loading are too short to show it."""
    exact = attention.scaled_dot_product_attention

    def rounding(query, *others, **options):
        result = exact(query, *others, **options)
        return result.bfloat16().float() if query.shape[2] > 20 else result

    monkeypatch.setattr(attention, "scaled_dot_product_attention", rounding)


def spoil_gradient(monkeypatch):
    table = gradient.EmbeddingTable
    monkeypatch.setattr(table, "along", scaled(table.along, 1.01))


class Fused(torch.autograd.Function):
    """As a fused kernel, it computes the scores again for the gradient, and rounds them otherwise.

    In place of the CPU's attention, it puts Pythia-14m's gradient off by up to 86%.
    """

    @staticmethod
    def forward(context, query, key, value, scale):
        later = torch.ones(query.shape[2], key.shape[2]).tril().log()
        scores = query @ key.mT * scale + later
        again = (query.double() @ key.double().mT * scale).float() + later
        output = scores.softmax(-1) @ value
        weights = (again - scores.logsumexp(-1, keepdim=True)).exp()
        context.save_for_backward(query * scale, key * scale, value, weights, output)
        return output

    @staticmethod
    def backward(context, gradient):
        query, key, value, weights, output = context.saved_tensors
        by_score = weights * (gradient @ value.mT - (gradient * output).sum(-1, keepdim=True))
        return by_score @ key, by_score.mT @ query, weights.mT @ gradient, None


def fuse_attention(monkeypatch):
    exact = attention.scaled_dot_product_attention

    def fused(query, key, value, *others, **options):
        if not query.requires_grad:
            return exact(query, key, value, *others, **options)
        key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], 1) for t in (key, value))
        return Fused.apply(query, key, value, options["scale"])

    for module in (attention, torch.nn.functional):
        monkeypatch.setattr(module, "scaled_dot_product_attention", fused)


def test_only_huge_scores_show_the_fault_of_fused_attention(only, monkeypatch):
    only("Llama", "Pythia")
    fuse_attention(monkeypatch)
    failed = failures("--device=cpu").splitlines()
    assert len(failed) == 2
    assert all("Pythia" in line and "search's gradients by" in line for line in failed)


def skip_lesion(monkeypatch):
    monkeypatch.setattr(heads, "_replace_heads", lambda projection, arguments: None)


def spoil_widening(monkeypatch):
    monkeypatch.setattr(compact, "_widened", scaled(compact._widened, 1.01))


def spoil_onednn(monkeypatch):
    monkeypatch.setattr(kernels, "prefers_onednn", lambda: True)
    monkeypatch.setattr(kernels, "product", scaled(kernels.product, 1.01))


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("Mistral", ignore_window, "plain CPU passes in trials"),
        ("Gemma", leave_out_cap, "sharing prefixes failed"),
        ("Llama", round_long_products, "plain CPU passes in trials"),
        ("Llama", spoil_gradient, "in the search's gradients by"),
        ("Llama", skip_lesion, "in a lesion by"),
        ("Llama", spoil_widening, "it gives a wrong product"),
        ("Llama", spoil_onednn, "oneDNN products failed"),
    ],
)
def test_a_wrong_kernel_fails(only, monkeypatch, name, spoil, cause):
    only(name)
    spoil(monkeypatch)
    assert cause in failures("--device=cpu")


def test_a_device_that_is_missing_or_rounds_fails(monkeypatch):
    assert "There is no device cuda:99" in failures("--device=cuda:99")
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.half().float().mm(b))
    assert "rounded to less than float32" in failures("--device=cpu")


def test_a_library_below_its_floor_fails(only, monkeypatch):
    only()
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda n: "1.26.4" if n == "numpy" else version(n))
    assert "numpy is 1.26.4, and >=2" in failures()


def test_stores_are_checked_and_left_as_they_are(only, url, tmp_path):
    only()
    assert "runs: 0" in nmph("doctor", "--db", url).out
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE theirs (a)")
    assert "not an nmph-db store" in failures("--db=other.db")
    assert "does not exist" in failures("--db=no/folder.db")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"postgresql://member:secret@127.0.0.1:{unused.getsockname()[1]}/lab"
        failed = failures("--db", address)
    assert "store:" in failed and "secret" not in failed
