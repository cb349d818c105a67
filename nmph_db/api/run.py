"""`Run`: a stored run, with the calls that compute, annotate or move it."""

from __future__ import annotations

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self

import pandas as pd

from nmph_db.config.conditions import Conditions
from nmph_db.config.grid import format_grid
from nmph_db.display import cause_of, command_line, html_table
from nmph_db.errors import ComputeError, InputError, resuming_can_help
from nmph_db.inputs.questions import read_questions
from nmph_db.runner import recomputing
from nmph_db.runner.models import Placement
from nmph_db.runner.submission import submission
from nmph_db.runner.verification import verification
from nmph_db.runner.working.progress import Progress, running_ipython
from nmph_db.runner.working.worker import Assignment, Worker
from nmph_db.store.access.connection import Store
from nmph_db.store.access.schema import open_store
from nmph_db.store.queries import lists
from nmph_db.store.queries.filters import Names, Numbers
from nmph_db.store.queries.view import RunView
from nmph_db.store.queue import refusals, status
from nmph_db.store.writing import copying, runs
from nmph_db.store.writing.questions import add_questions

if TYPE_CHECKING:
    from nmph_db.analysis.plots import RunPlots

_READOUTS: dict[object, str] = {
    "last": "read at their last token",
    "mean": "read as the mean of their tokens",
}


class HasStore(Protocol):
    """A `Database`, whose own module needs this one."""

    store: Store


class Run(RunView):
    """One experiment. Get one from `db.run(...)`, `db.submit(...)` or `db[name]`.

    >>> run = db[db.runs().name[0]]
    >>> pairs, trials = run.pairs(), run.trials()
    """

    def resume(
        self,
        *,
        queue: bool = False,
        device: str | None = None,
        weights: str = "auto",
        progress: bool = True,
    ) -> Self:
        """Compute what is missing, retrying failed work. With `queue`, leave that to workers.

        >>> run.resume().status
        'complete'
        """
        if self.status == "complete":
            return self
        runs.reopen_run(self.store, self.id)
        if queue:
            refusals.retry_now(self.store, self.id)
            return self
        try:
            Worker(
                self.store, Assignment(device, self.id, weights=weights), Progress(progress)
            ).work()
        except KeyboardInterrupt:
            if running_ipython():
                print(f"Interrupted. Continue with db[{self.name!r}].resume()", file=sys.stderr)
            raise
        if self.status == "cancelled":
            raise ComputeError(f"{self.name} was cancelled. Its rows are kept, and it can resume.")
        if failed := self.failures():
            name = ["--", self.name] if self.name.startswith("-") else [self.name]
            show, resume = (
                command_line(["nmph", verb, *name], str(self.store.location))
                for verb in ("show", "resume")
            )
            message = f"{self.name} failed. {cause_of(failed[0])}\nSee the traceback with `{show}`."
            if all(map(resuming_can_help, failed)):
                message += f" Try again with `{resume}`."
            raise ComputeError(message)
        return self

    def extend(
        self,
        *,
        queue: bool = False,
        device: str | None = None,
        weights: str = "auto",
        progress: bool = True,
        **options: Any,
    ) -> Self:
        """Add pairs, repetitions, designs, measures or a stage, and compute only what is missing.

        `per_group`, `participants`, `shams`, `patience` and `balanced_per_cell` can grow. Grids,
        `designs` and `measures` are added to. `interference_sample`, `survey`, `control`,
        `head_scores` and `lesion` (with its `ablation`) can be turned on. With `queue`, the work
        is left to workers. `questions` are stored along with the extension, and so before the
        trials of any design that it adds.

        >>> 12 in run.extend(repetitions=[12], progress=False).config.repetitions
        True
        """
        submission.extend(
            self.store, self.id, options, load_on=None if queue else Placement(device, weights)
        )
        return self.resume(queue=queue, device=device, weights=weights, progress=progress)

    def ask(self, *questions: object, **keys: Any) -> Self:
        """Store a question, given by the keys of `Question`. No model is needed.

        `questions` may be mappings, `Question`s or TOML files. Asking again changes nothing.

        >>> run.ask(name="moves", test="change").questions().declared.tolist()[-1]
        'after'
        """
        asked = read_questions([*questions, keys] if keys else questions)
        if not asked:
            raise InputError('Give a question, as in run.ask(name="moves", test="change").')
        with self.store.write() as connection:
            add_questions(connection, self.id, asked)
        return self

    def skipped(self) -> pd.DataFrame:
        """One row for each pair or word that `as_words` or `shared_words` left out, and why.

        `row` is its row in the list, or its `pair_id` in the run that gave the pairs. `list` is
        `pairs` or `words`.

        >>> given = [("cat", "dog"), ("cat", "catdogcat")]
        >>> skipping = {"as_words": True, "multi_token": False}
        >>> words = db.submit(run.config.model, name="words", pairs=given, **skipping)
        >>> words.skipped()[["row", "text"]].values.tolist()
        [[2, 'cat, catdogcat']]
        """
        return lists.skipped(self)

    def failures(self) -> list[str]:
        """The traceback of each piece of work that is marked failed.

        >>> run.failures()
        []
        """
        with self.reading() as connection:
            return [error for _, error in status.failures(connection, self.id)]

    def cancel(self) -> None:
        """Stop the run's workers. Its rows stay, and `resume` undoes this.

        >>> queued = db.submit(run.config.model, name="second thoughts")
        >>> queued.cancel()
        >>> queued.status
        'cancelled'
        """
        runs.cancel_run(self.store, self.id)

    def delete(self) -> None:
        """Remove the run and all of its rows, for good.

        >>> db.submit(run.config.model, name="a slip").delete()
        """
        with self.store.write() as connection:
            runs.delete_run(connection, self.id)

    def tag(self, *tags: str) -> None:
        """Add tags.

        >>> run.tag("pilot")
        >>> run.name in db.runs(tag="pilot").name.values
        True
        """
        with self.store.write() as connection:
            runs.add_tags(connection, self.id, tags)

    def untag(self, *tags: str) -> None:
        """Remove tags.

        >>> run.untag("pilot")
        """
        with self.store.write() as connection:
            runs.remove_tags(connection, self.id, tags)

    def note(self, text: str) -> None:
        """Add a dated note; `notes()` lists them.

        >>> run.note("The top group is mostly identical pairs.")
        """
        with self.store.write() as connection:
            runs.add_note(connection, self.id, text)

    def diff(self, other: RunView) -> pd.DataFrame:
        """The options in which two runs differ, with a column for each run.

        One list of pairs or words is the same under any tokenizer, though each may skip other rows.

        >>> run.diff(run).empty
        True
        """
        differences = self.config.differences(other.config)
        for option, kind in (("pairs", "pairs"), ("vocabulary", "words")):
            if option in differences and lists.same_list(option, self, other):
                del differences[option]
                mine, theirs = (
                    lists.skipped(run).query(f"list == {kind!r}")["text"] for run in (self, other)
                )
                if sorted(mine) != sorted(theirs):
                    differences[f"skipped {kind}"] = (f"{len(mine):,}", f"{len(theirs):,}")
        if self.model.commit_hash != other.model.commit_hash:
            differences["model commit"] = (self.model.commit_hash, other.model.commit_hash)
        options = pd.Index(differences, name="option")
        return pd.DataFrame(list(differences.values()), options, [self.name, other.name])

    @property
    def plot(self) -> RunPlots:
        """This run's figures.

        >>> figure = run.plot.accuracy()
        """
        from nmph_db.analysis.plots import RunPlots

        return RunPlots(self)

    def prompts(
        self, pair_id: int, repetition: int, condition: str = "paired", *, text: bool = False
    ) -> list[list[int]] | list[list[str]]:
        """What the model reads in a trial: a list of token ids for each test or probed cue.

        Each starts with BOS and the prefix, or the chat template. With `text`, the tokens are
        spelt, with `▁` for a leading space. No model is needed.

        >>> (prompt,) = run.prompts(run.pairs().pair_id[0], 2, "unpaired")
        >>> len(prompt), prompt[0] == run.model.bos_id, prompt[1] == prompt[-2]
        (7, True, True)
        """
        prompts = recomputing.prompts_of(self, pair_id, repetition, condition)
        if not text:
            return prompts
        texts = self.token_text({token for prompt in prompts for token in prompt})
        return [[texts.get(token, f"<{token}>") for token in prompt] for prompt in prompts]

    def vectors(
        self,
        pair_id: Numbers = None,
        repetition: Numbers = None,
        layer: Numbers = None,
        condition: Names = "paired",
        standardized: bool = False,
        *,
        device: str | None = None,
        weights: str = "auto",
    ) -> pd.DataFrame:
        """Recompute hidden vectors: one row each, and a column for each dimension.

        Rows are labelled by `condition`, `pair_id`, `repetition`, `layer` and `token`, which is the
        symbol compared: `x` or `y`, unless a design compares others. An item of several tokens has
        one vector, as `multi_token` says.

        Each filter takes one value or several, and None means all. Vectors are raw, whatever the
        run's metric, unless `standardized` asks for each dimension to be z-scored.

        >>> vectors = run.vectors(repetition=[1, 3], layer=-1)
        >>> cues = vectors.xs("x", level="token")
        >>> dissimilarity = 1 - cues.T.corr()
        """
        return recomputing.vectors(
            self, pair_id, repetition, layer, condition, standardized, Placement(device, weights)
        )

    def verify(
        self,
        samples: int = 20,
        *,
        interference: int = 1,
        seed: int = 0,
        device: str | None = None,
        weights: str = "auto",
    ) -> verification.Verification:
        """Recompute `samples` values of each kind with plain passes, and compare.

        An interference value takes a pass for each sampled token, so those are counted apart.

        >>> run.verify(samples=2).passed
        True
        """
        return verification.verify(
            self.store, self.id, samples, interference, seed, Placement(device, weights)
        )

    def export(
        self, out: str | os.PathLike[str], format: Literal["csv", "parquet"] = "csv"
    ) -> list[Path]:
        """Write the run's rows as tidy files, with a `config.toml` that repeats it.

        Returns the paths of the files.

        >>> "pairs.csv" in [path.name for path in run.export("exported")]
        True
        """
        from nmph_db.export import export_run

        return export_run(self, out, format)

    def copy_to(
        self,
        target: HasStore | str | os.PathLike[str],
        *,
        name: str | None = None,
        replace: bool = False,
    ) -> str:
        """Copy the run to another store. Returns `copied`, `updated`, `replaced` or `unchanged`.

        >>> run.copy_to("archive.db"), run.copy_to("archive.db")
        ('copied', 'unchanged')
        """

        def copy(store: Store) -> str:
            return copying.copy_run(self.store, self.id, store, name, replace)

        if not isinstance(target, str | os.PathLike):
            return copy(target.store)
        with closing(open_store(target)) as store:
            return copy(store)

    def summary(self) -> dict[str, str]:
        """The facts that the run shows of itself.

        >>> run.summary()["status"]
        'complete'
        """
        config, model, sources = self.config, self.model, self.pairs()["source"].value_counts()
        if config.participants:
            sources = sources.rename({"supplied": "drawn at random"})
        stages = {
            "interference": config.interference_sample,
            "survey": config.survey,
            "head scores": config.scores_heads,
            **dict.fromkeys(config.measures, True),
        }
        facts = {
            "run": self.name,
            "status": self.status,
            "model": f"{model.name} ({config.dtype}, {model.commit_hash[:19]})",
            "pairs": ", ".join(f"{count:,} {source}" for source, count in sources.items())
            or "none",
            "search": f"{config.strategy}, {config.per_group} per group" if config.searches else "",
            "items": _READOUTS.get(config.multi_token, ""),
            "prefix": config.as_text()["prefix"],
            "chat": "in the model's template" if config.chat else "",
            "groups": config.groups if config.searches else "",
            "similarity": f"{config.metric}, layer {config.layer} of {model.layers}",
            "repetitions": format_grid(config.grid),
            "designs": ", ".join(Conditions(config).listed),
            "lesion": f"{config.lesion}, by {config.ablation} ablation" if config.lesion else "",
            "also measured": ", ".join(stage for stage, wanted in stages.items() if wanted),
            "tags": ", ".join(config.tags),
            "created": f"{self.row.created_at:%Y-%m-%d %H:%M} UTC by {self.owner}",
        }
        return {label: text for label, text in facts.items() if text}

    def __repr__(self) -> str:
        return f"<Run {self.name!r} of {self.model.name}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        facts = [f"{label:<14} {text}" for label, text in self.summary().items()]
        printer.text("\n\n".join([*map("\n".join, self._answers()), "\n".join(facts)]))

    def _repr_html_(self) -> str:
        return html_table([*self._answers(), *self.summary().items()])

    def _answers(self) -> list[tuple[str, str]]:
        from nmph_db.analysis.reporting.first_screen import answers_as_text
        from nmph_db.analysis.snapshot import read_one

        return [
            (
                each.question,
                " ".join([each.answer, *(notice.with_python for notice in each.notices)]),
            )
            for each in answers_as_text(read_one(self))
        ]
