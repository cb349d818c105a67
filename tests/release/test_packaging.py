"""The built wheel works on its own, outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
USE_IT = """
import sys, nmph_db
from nmph_db import analysis
assert analysis.__file__.startswith(sys.argv[2]), analysis.__file__
options = dict(groups="0.4:0.8:0.2", per_group=2, repetitions="1-3", interference_sample=0)
print(analysis.report(nmph_db.connect().run(sys.argv[1], vocabulary="wordnet", **options), "out"))
"""


def test_a_wheel_built_from_the_sdist(model, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"nmph_db"}
    assert (site / "nmph_db" / "data" / "WORDNET-LICENSE").is_file()
    (tmp_path / "analysis.py").write_text("raise SystemExit('the researcher has one too')")
    done = subprocess.run(
        [sys.executable, "-c", USE_IT, model, site],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / done.stdout.strip()).stat().st_size > 10_000
