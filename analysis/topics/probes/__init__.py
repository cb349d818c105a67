"""What comes to mind after a study: each cue's responses, by relation, and a walk's map."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from nmph_db.analysis.core.alike import sets_of
from nmph_db.analysis.core.analysis import BOTH, Analysis, Entry
from nmph_db.analysis.core.snapshot import Snapshot
from nmph_db.analysis.core.text import number
from nmph_db.analysis.topics.probes.figures import draw
from nmph_db.analysis.topics.probes.tables import panels_of, probes, require_probes
from nmph_db.config import Design
from nmph_db.display import counted


def _families(run: Snapshot) -> dict[Design, list[str]]:
    """The designs that share their prompts, under the first of them that has no lesion."""
    alike: dict[object, list[Design]] = {}
    for each in sorted((p.design for p in run.probed.values()), key=lambda d: bool(d.lesion)):
        alike.setdefault((each.study, each.probe, str(each.relations)), []).append(each)
    return {first: [each.name for each in (first, *others)] for first, *others in alike.values()}


def _entries(runs: Sequence[Snapshot]) -> Iterator[Entry]:
    every = {(d, tuple(names)): None for run in runs for d, names in _families(run).items()}
    files: set[str] = set()
    for design, names in every:
        among = [run for run in runs if _families(run).get(design) == list(names)]
        file = "probes_" + re.sub(r"\W", "_", design.name, flags=re.ASCII).lower()
        file += f"_{len(files) + 1}" * (file in files)
        files.add(file)
        name, (_, *others) = design.name, panels_of(design)
        shown: dict[str, tuple[str, dict[str, object]]] = {}
        shown[""] = f"Responses to each cue in {name}", {"condition": name}
        for panel in others[1:]:
            title = f"{'The map of the items' if panel == 'map' else 'Each relation'} in {name}"
            shown[f"_{panel}"] = title, {"condition": name, "show": panel}
        if others and names[1:]:
            shown["_lesioned"] = f"{name}, with and without lesions", {"condition": list(names)}
        for suffix, own in sets_of(among, lambda run: run.config.probed_layers):
            for ending, (title, options) in shown.items():
                yield Entry(file + ending + suffix, title, options, BOTH, own)


def _say(run: Snapshot) -> Iterator[str]:
    for design in _families(run):
        table = PROBES.kept(run, condition=design.name).table
        last = table[table["repetition"] == table["repetition"].max()]
        if len(relations := last[last["panel"] != "matrix"]):
            top = relations.nlargest(1, "mean").iloc[0]
            yield (
                f"In {design.name} at r = {top['repetition']:,}, the relation with the largest "
                f"share is {top['relation']}: {number(top['mean'])} over "
                f"{counted(top['n'], run.unit)}, "
                f"where chance is {number(1 / (len(design.probed) - 1))}."
            )


PROBES = Analysis(
    name="probes",
    title="Probes",
    section="Probes",
    compute=probes,
    draw=draw,
    say=_say,
    needs=require_probes,
    takes=("layer", "repetitions"),
    entries=_entries,
    of_pairs=False,
)
