"""Save the columns in which today's tables differ from each release's, and list them."""

import gzip
import json
import tempfile
from pathlib import Path

import nmph_db
from tests.release import answers


def corrected(table, saved):
    columns = {}
    for name, values in saved.items():
        try:
            answers.assert_as_saved(table, {name: values}, name, rtol=1e-3, atol=1e-6)
        except AssertionError:
            columns |= answers.as_lists(table[[name]])
    return columns


for release, module in answers.RELEASES.items():
    corrections = [{} for _ in module.CALLS]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "store.db").write_bytes(answers.unpacked(release, "store.sqlite"))
        with nmph_db.connect(Path(folder, "store.db")) as db:
            for number, call, saved in answers.recorded(release):
                corrections[number] = corrected(answers.table(db, *call), saved)
                if corrections[number]:
                    print(release, *call, list(corrections[number]))
    text = json.dumps(corrections, default=lambda value: value.item())
    path = Path(__file__).with_name(release) / "corrections.json.gz"
    path.write_bytes(gzip.compress(text.encode(), mtime=0))
