"""An export's `config.toml` and the lists that it reads, from which a run can be repeated."""

import csv
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import tomli_w

from nmph_db.config import Kind, Question, RunConfig, options_of
from nmph_db.config.grid import format_grid
from nmph_db.config.options import BUILT_IN_VOCABULARIES
from nmph_db.config.symbols import is_column
from nmph_db.inputs.extras import typed_column
from nmph_db.inputs.study import PLACEHOLDER
from nmph_db.lm.source import CONTENT_HASH
from nmph_db.spreadsheet import protect
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import planning
from nmph_db.version import METHOD_VERSION

CONFIG = "config.toml"
Rows = list[list[Any]]

_HEADER = (
    f"To repeat this in any store: nmph run --config {CONFIG}",
    "On other hardware, numbers agree only up to rounding, so a search can end on other pairs.",
)


def write_config(runs: Sequence[RunView], folder: Path) -> dict[str, int]:
    """Several runs become a study. Returns each file's number of rows, which is 0 for the TOML."""
    is_study, comments = len(runs) > 1, list(_HEADER)
    blocks, written = [], {}
    for number, run in enumerate(runs, 1):
        options = _options(run)
        if is_study and not _uses_columns(run.config):
            options["shared_words"] = False  # its lists hold only the words that were kept
        for option, stem, rows in _lists(run):
            options[option] = name = f"{stem}-{number}.csv" if is_study else f"{stem}.csv"
            _write_csv(folder / name, rows)
            written[name] = len(rows) - 1
        blocks.append(options)
        comments += [f"{run.name!r}: {caveat}" for caveat in _caveats(run)]
    heading = "".join(f"# {line}\n" for text in comments for line in textwrap.wrap(text, 98))
    body = tomli_w.dumps({"runs": blocks} if is_study else blocks[0])
    (folder / CONFIG).write_text(f"{heading}\n{body}", encoding="utf-8")
    return written | {CONFIG: 0}


def _options(run: RunView) -> dict[str, Any]:
    """Defaults are written too, since a later version may have others. TOML has no null."""
    options = run.config.model_dump(mode="json", exclude_none=True, exclude={"revision"})
    for key, value in options.items():
        if key.endswith("repetitions"):
            options[key] = format_grid(value)
    if not _is_folder(run):
        options["revision"] = run.model.commit_hash
    questions = [_question(run, each.question, each.declared) for each in run.stored_questions()]
    name = PLACEHOLDER.sub(r"(\1)", run.name)  # in a file, braces stand for an option's value
    options = {"name": name, **options, "model": run.model.name, "questions": questions}
    # An empty list would keep the user from adding a block such as [[questions]] below.
    return {key: value for key, value in options.items() if value != []}


def _question(run: RunView, question: Question, declared: str) -> dict[str, Any]:
    """A file's columns are read in lower case, though those of a DataFrame were not."""
    as_read = {column: column.lower() for column in run.extra_columns}
    keys = question.model_dump(mode="json", exclude_none=True)
    if question.predictor:
        keys["predictor"] = as_read.get(question.predictor, question.predictor)
    if not isinstance(question.adjust, bool):
        keys["adjust"] = [as_read.get(column, column) for column in question.adjust]
    if declared == "after":
        keys["declared"] = declared
    return keys


def _lists(run: RunView) -> Iterator[tuple[str, str, Rows]]:
    """Each list's option, the stem of its file, and its rows under a header."""
    if run.config.pairs:
        # With ids, since two tokens can have one text, and no text is respelt.
        pairs, columns = planning.supplied_rows(run.store, run.id), run.extra_columns
        texts = run.token_text({each for pair in pairs for each in (pair.x_id, pair.y_id)})
        rows = [[texts[x], texts[y], x, y, *map(own.get, columns)] for _, x, y, own in pairs]
        yield "pairs", "stimuli", [["x", "y", "x_id", "y_id", *columns], *rows]
    if run.config.vocabulary not in BUILT_IN_VOCABULARIES:
        ids = run.token_ids().tolist()
        texts = run.token_text(ids)
        yield "vocabulary", "vocabulary", [["word"], *([texts[each]] for each in ids)]


def _caveats(run: RunView) -> Iterator[str]:
    config = run.config
    if _is_folder(run):
        yield (
            "The model is a local folder. Copy it along, and put its new place below. "
            f"The repeat's `model.commit_hash` should be {run.model.commit_hash}."
        )
    changes = (old.differences(new) for old, new in pairwise(run.config_history))
    changed = {option for each in changes for option in each}
    if added := sorted(changed.difference(options_of(Kind.ORDER_FREE))):
        yield (
            f"May not be exact: the run was extended ({', '.join(added)}), and this file asks for "
            "all of it at once, which can draw other pairs and words. For the same ones, start "
            "with the first values under config_history in run.json, and extend as it shows."
        )
    if run.method_version != METHOD_VERSION:
        yield "May not be exact: the run was made by another version of the method."
    has_own_words = config.as_words or config.vocabulary != "words"
    if config.designs and has_own_words and not run.fills_from_vocabulary:
        yield "May not be exact: an earlier version drew the words of its designs in another way."
    if (config.chat or config.prefix.endswith(" ")) and "former_defaults" in run.row.origin:
        yield "May not be exact: an earlier version made its opening. Compare the prompts."
    if config.shared_words and _uses_columns(config):
        yield "May not be exact: with shared_words, a {column} depends on the other models."
    pairs = planning.supplied_rows(run.store, run.id)
    for column in run.extra_columns:
        cells = [pair.extras.get(column) for pair in pairs]
        if typed_column(cells, range(len(cells)))[0] != cells:
            yield f"May not be exact: the column {column!r} may now be read as numbers."


def _is_folder(run: RunView) -> bool:
    return run.model.commit_hash.startswith(CONTENT_HASH)


def _uses_columns(config: RunConfig) -> bool:
    return any(is_column(symbol) for design in config.designs for symbol in design.symbols)


def _write_csv(path: Path, rows: Rows) -> None:
    """Not through pandas, which would make 1.0 of a 1 beside a blank."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([protect(c) if isinstance(c, str) else c for c in row] for row in rows)
