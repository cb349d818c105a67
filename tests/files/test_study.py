import pytest

from nmph_db.errors import InputError
from nmph_db.inputs.study import read_study
from tests.files.samples import write

CONFIG = '# café\nmodel = "org/gpt2"\nper-group = 3\nrepetitions = "1-3"\n'


@pytest.fixture
def study(tmp_path):
    return lambda content: read_study(write(tmp_path / "study.toml", content))


@pytest.mark.parametrize(
    "content",
    [
        CONFIG,
        CONFIG.encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("= 3", '= "3"').replace('"1-3"', "[1, 2, 3]"),
    ],
)
def test_forms_of_a_config(study, content):
    assert study(content) == [{"model": "org/gpt2", "per_group": 3, "repetitions": (1, 2, 3)}]


def test_a_config_may_leave_the_model_to_the_command_line(study):
    assert study('name = "pilot-{seed}"\nseed = 4') == [{"name": "pilot-4", "seed": 4}]


def test_a_matrix_makes_every_combination(study):
    runs = study('seed = 7\n[matrix]\nmodel = ["a/small", "a/big"]\nlayer = [-1, "mid"]')
    assert runs == [
        {"name": "study-small-layer-1", "model": "a/small", "layer": -1, "seed": 7},
        {"name": "study-small-layer_mid", "model": "a/small", "layer": "mid", "seed": 7},
        {"name": "study-big-layer-1", "model": "a/big", "layer": -1, "seed": 7},
        {"name": "study-big-layer_mid", "model": "a/big", "layer": "mid", "seed": 7},
    ]


def test_blocks_override_the_defaults_and_the_matrix(study):
    runs = study("""
        name = "{model}"
        model = "a/m"
        per_group = 2
        [matrix]
        seed = [0, 1]
        [[runs]]
        [[runs]]
        name = "deep-{layer}"
        seed = 5
        per-group = 9
        [runs.matrix]
        layer = [1, 2]
    """)
    assert [(r["name"], r["seed"], r["per_group"], r.get("layer")) for r in runs] == [
        ("m-seed0", 0, 2, None),
        ("m-seed1", 1, 2, None),
        ("deep-1", 5, 9, 1),
        ("deep-2", 5, 9, 2),
    ]


def test_models_with_the_same_last_part_get_different_names(study):
    runs = study('name = "{model}"\n[matrix]\nmodel = ["a/m", "b/m"]')
    assert [run["name"] for run in runs] == ["m-a-m", "m-b-m"]


def test_paths_start_at_the_file(study, tmp_path):
    folder = tmp_path.resolve()
    (folder / "local").mkdir()
    pairs, nouns = write(folder / "p.csv", ""), write(folder / "nouns.txt", "")
    runs = study("""
        model = "local"
        pairs = "p.csv"
        matrix.vocabulary = ["WordNet", "nouns.txt"]
    """)
    assert {(run["model"], run["pairs"]) for run in runs} == {(str(folder / "local"), str(pairs))}
    assert [(run["name"], run["vocabulary"]) for run in runs] == [
        ("study-wordnet", "wordnet"),
        ("study-nouns", str(nouns)),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no options"),
        ("seed = 1\nmodel = gpt2", "line 2"),
        ("per_grop = 3", "Did you mean 'per_group'"),
        ("[matrx]\nseed = [1]", "Unknown table 'matrx'. Did you mean 'matrix'"),
        ("per_group = 1\nper-group = 2", "given twice"),
        ('device = "cpu"', "pass it as --device"),
        ("seed = [0, 1]", "list them under"),
        ("[matrix]\nseed = 1", "go above the matrix"),
        ("[matrix]\nseed = []", "one or more values"),
        ("[runs]\nseed = 1", "double brackets"),
        ("[[runs]]\n[[runs]]\nseed = -1", "block 2: Option 'seed'"),
        ("[matrix]\nseed = [1, 1]", "Runs 1 and 2 are both named 'study'"),
        ('name = "{sead}"', "Did you mean 'seed'"),
        ('name = "{model}"', "a model must be given"),
        ("name = 3", "must be text"),
        ('vocabulary = "wordnets"', "Did you mean 'wordnet'"),
        ('pairs = "gone.csv"', "no file .*gone.csv"),
        ('repetitions = "1-1000000000"', "outside the limits"),
        (
            "[matrix]\n"
            + "".join(f"{k} = {[*range(1000)]}\n" for k in ("seed", "layer", "patience")),
            "1,000,000,000 runs, over the limit",
        ),
    ],
    ids=lambda value: value[:25],
)
def test_faults_name_the_file_and_the_cause(study, content, cause):
    with pytest.raises(InputError, match=f"study.toml: .*{cause}"):
        study(content)


def test_a_config_that_is_not_unicode_is_refused(study):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        study(CONFIG.encode("cp1252"))
