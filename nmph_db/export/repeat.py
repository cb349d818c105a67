"""An export's `config.toml` and the lists that it reads, from which a run can be repeated."""

from __future__ import annotations

import csv
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from nmph_db.config import Question, RunConfig
from nmph_db.config.grid import format_grid
from nmph_db.config.options import BUILT_IN_VOCABULARIES
from nmph_db.config.symbols import is_column
from nmph_db.inputs.run_names import PLACEHOLDER
from nmph_db.lm.source import CONTENT_HASH
from nmph_db.spreadsheet import protect
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning
from nmph_db.version import METHOD_VERSION

CONFIG = "config.toml"
Rows = list[list[object]]

# Adding to these later gives the same rows as asking for them at the start.
_ORDER_FREE = (
    *("repetitions", "interference_repetitions", "control_repetitions", "design_repetitions"),
    *("measures", "head_scores", "lesion", "ablation", "shams", "probe_layers"),
)
_HEADER = """\
# To repeat this in any store: nmph run --config {name}
# On other hardware, numbers agree only up to rounding, so a search can end on other pairs.
"""


def write_config(runs: Sequence[RunView], folder: Path) -> dict[str, int]:
    """Several runs become a study. Returns the number of rows in each list that it reads."""
    own_name, written = CONFIG, {}
    lines, is_study = [_HEADER.format(name=own_name)], len(runs) > 1
    for number, run in enumerate(runs, 1):
        options = _options(run)
        if is_study and not _uses_columns(run.config):
            options["shared_words"] = False  # its lists hold only the words that were kept
        for option, stem, (header, *rows) in _lists(run):
            options[option] = name = f"{stem}-{number}.csv" if is_study else f"{stem}.csv"
            _write_csv(folder / name, [header, *rows])
            written[name] = len(rows)
        blocks = {
            "designs": [design.model_dump(mode="json") for design in run.config.designs],
            "questions": [_question(run, each.question) for each in run.stored_questions()],
        }
        lines += ["[[runs]]"] * is_study
        for caveat in _caveats(run):
            lines += textwrap.wrap(caveat, 100, initial_indent="# ", subsequent_indent="# ")
        lines += _assignments(options)
        for key, tables in blocks.items():
            for table in tables:
                lines += ["", f"[[{'runs.' * is_study}{key}]]", *_assignments(table)]
        lines.append("")
    (folder / own_name).write_text("\n".join(lines), encoding="utf-8")
    return written


def _options(run: RunView) -> dict[str, Any]:
    """Defaults are written too, since a later version may have others."""
    options = run.config.model_dump(mode="json", exclude={"designs"})
    for key, value in options.items():
        if key.endswith("repetitions") and value:
            options[key] = format_grid(value)
    commit = None if _is_folder(run) else run.model.commit_hash
    name = PLACEHOLDER.sub(r"(\1)", run.name)  # in a file, braces stand for an option's value
    return {"name": name, **options, "model": run.model.name, "revision": commit}


def _question(run: RunView, question: Question) -> dict[str, Any]:
    """A file's columns are read in lower case, though those of a DataFrame were not."""

    def as_read(column: Any) -> Any:
        return column.lower() if column in run.extra_columns else column

    keys = question.model_dump(mode="json")
    keys["predictor"] = as_read(keys["predictor"])
    if isinstance(keys["adjust"], list):
        keys["adjust"] = list(map(as_read, keys["adjust"]))
    return keys


def _lists(run: RunView) -> Iterator[tuple[str, str, Rows]]:
    """Each list's option, the stem of its file, and its rows under a header."""
    config = run.config
    if config.pairs:
        yield "pairs", "stimuli", _stimuli(run)
    if config.vocabulary not in BUILT_IN_VOCABULARIES:
        ids = run.token_ids().tolist()
        texts = run.token_text(ids)
        words: Rows = [[texts[each]] for each in ids]
        yield "vocabulary", "vocabulary", [["word"], *words]


def _stimuli(run: RunView) -> Rows:
    """The supplied pairs. With ids, since two tokens can have one text, and no text is respelt."""
    pairs = planning.supplied_rows(run.store, run.id)
    texts = run.token_text({each for pair in pairs for each in (pair.x_id, pair.y_id)})
    columns = run.extra_columns
    rows: Rows = [["x", "y", "x_id", "y_id", *columns]]
    for _, x, y, extras in pairs:
        rows.append([texts[x], texts[y], x, y, *map(extras.get, columns)])
    return rows


def _caveats(run: RunView) -> Iterator[str]:
    config = run.config
    if _is_folder(run):
        yield (
            "The model is a local folder. Copy it along, and put its new place below. "
            f"The repeat's `model.commit_hash` should be {run.model.commit_hash}."
        )
    changes = (old.differences(new) for old, new in pairwise(run.config_history))
    if added := sorted({option for each in changes for option in each} - set(_ORDER_FREE)):
        yield (
            f"May not be exact: the run was extended ({', '.join(added)}), and this file asks for "
            "all of it at once, which can draw other pairs and words. For the same ones, start "
            "with the first values under config_history in run.json, and extend as it shows."
        )
    if run.method_version != METHOD_VERSION:
        yield "May not be exact: the run was made by another version of the method."
    if config.shared_words and _uses_columns(config):
        yield "May not be exact: with shared_words, a {column} depends on the other models."
    if config.chat:
        yield "May not be exact: a chat template can hold the date. Compare the prompts."
    if any(each.declared == "after" for each in run.stored_questions()):
        yield (
            "Some questions were asked after their results. A repeat declares all of them before, "
            "so its q values can differ."
        )


def _is_folder(run: RunView) -> bool:
    return run.model.commit_hash.startswith(CONTENT_HASH)


def _uses_columns(config: RunConfig) -> bool:
    return any(is_column(symbol) for design in config.designs for symbol in design.symbols)


def _write_csv(path: Path, rows: Rows) -> None:
    """Not through pandas, which would make 1.0 of a 1 beside a blank."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([protect(c) if isinstance(c, str) else c for c in row] for row in rows)


def _assignments(table: Mapping[str, Any]) -> list[str]:
    """TOML has no null, so a key without a value is left out."""
    return [
        f"{key if re.fullmatch('[A-Za-z0-9_-]+', key) else _toml(key)} = {_toml(value)}"
        for key, value in table.items()
        if value not in (None, [], {})
    ]


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_assignments(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    # JSON writes text, numbers and booleans as TOML does, but for this one character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
