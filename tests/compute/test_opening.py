"""What opens a run's prompts, and the tokenizers that are refused."""

import io
import shutil
import string

import pytest
import sentencepiece
from transformers import AutoTokenizer, LlamaTokenizer

import nmph_db
from nmph_db import InputError, ModelError
from nmph_db.lm.identity import identify
from nmph_db.lm.source import locate
from tests import tiny

SMALL = {"pairs": [("cat", "dog"), ("moon", "earth")], "as_words": True, "repetitions": "1-2"}
SMALL |= {"interference_sample": 4}
TURN = "[{{ messages[0].content }}]"


@pytest.fixture
def db(tmp_path):
    return nmph_db.connect(tmp_path / "store.db")


@pytest.fixture
def with_template(model, tmp_path):
    def make(template, name="model"):
        folder = shutil.copytree(model, tmp_path / name)
        (folder / "chat_template.jinja").write_text(template)
        return folder

    return make


def opening_text(run):
    return AutoTokenizer.from_pretrained(run.model.name).decode(run.provenance["opening"])


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (TURN, "[Go.]"),
        ("<s>" + TURN, "<s>[Go.]"),
        ("{{ strftime_now('%d %b %Y') }}" + TURN, "01 Jan 2026[Go.]"),
        (
            TURN + "<think>{% if enable_thinking is false %}</think>{% endif %}",
            "[Go.]<think></think>",
        ),
        (TURN + "{% if thinking is not false %}<think>{% endif %}", "[Go.]"),
        ("Never write <think>." + TURN, "Never write <think>.[Go.]"),
    ],
)
def test_the_opening_is_what_the_template_gives(db, with_template, template, expected):
    run = db.submit(with_template(template), prefix="Go.", chat=True, **SMALL)
    assert opening_text(run) == expected


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (TURN + "<think>\n", "leaves <think> open"),
        (TURN + "[THINK]Well,", r"leaves \[THINK\] open"),
        ("{{ messages[0].content }}", "gives no text"),
        ("{% set year = '%Y' %}{{ strftime_now(year) }}", "Cannot load the chat template"),
    ],
)
def test_a_template_that_cannot_open_a_study_is_refused(db, with_template, template, cause):
    with pytest.raises(InputError, match=cause):
        db.submit(with_template(template), chat=True, **SMALL)


@pytest.mark.parametrize("template", [TURN, "Q"])
def test_every_stage_computes_after_an_opening_without_bos(db, with_template, template):
    options = SMALL | {"pairs": None, "as_words": False, "groups": "0:1:0.5", "per_group": 2}
    options |= {"candidates": 8, "designs": "ring", "lesion": "induction:1", "shams": 1}
    run = db.run(with_template(template), chat=True, progress=False, **options)
    assert run.model.bos_id not in run.prompts(int(run.pairs().pair_id[0]), 2)[0]
    assert run.verify(samples=2).passed


@pytest.mark.parametrize(("name", "is_told"), [("tiny-1B", False), ("tiny-1B-Instruct", True)])
def test_only_a_tuned_model_is_told_of_its_unused_template(db, with_template, name, is_told):
    run = db.submit(with_template(TURN, name), **SMALL)
    assert any("chat template" in warning for warning in run.warnings()) == is_told


def test_a_word_brings_the_space_that_ends_the_prefix(db, model):
    assert opening_text(db.submit(model, "words", prefix="the cat ", **SMALL)) == "<s>the cat"
    exact = db.submit(model, "tokens", prefix="the cat ", **SMALL | {"as_words": False})
    assert opening_text(exact) == "<s>the cat "


def test_a_tokenizer_that_loses_spaces_is_refused(db, tmp_path):
    """Transformers 5.17 builds this one for a byte-level tokenizer that is labelled as Llama's."""
    garbling = LlamaTokenizer(vocab=tiny.make_tokenizer().get_vocab(), merges=[])
    with pytest.raises(ModelError, match="turns 'a b' into 'ab'"):
        db.submit(tiny.make_model(tmp_path / "model", tokenizer=garbling), pairs=[(300, 301)])


def test_a_model_with_only_a_sentencepiece_file_is_read(model, tmp_path):
    folder, trained = shutil.copytree(model, tmp_path / "model"), io.BytesIO()
    text = " ".join([*tiny.REAL_WORDS, *string.ascii_lowercase])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text]), model_writer=trained, model_type="bpe", vocab_size=60
    )
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer.model").write_bytes(trained.getvalue())
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    expected = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()).encode(text)
    assert identify(locate(str(folder))).encode(text) == expected
