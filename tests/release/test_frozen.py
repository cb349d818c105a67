"""What a release wrote must never be edited or made again."""

import hashlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# As `sha256sum` writes them, from the repository's root.
FROZEN = [line.split() for line in Path(__file__).with_name("frozen.txt").read_text().splitlines()]


@pytest.mark.parametrize(("digest", "name"), FROZEN, ids=[name for _, name in FROZEN])
def test_a_released_file_is_unchanged(digest, name):
    assert hashlib.sha256((ROOT / name).read_bytes()).hexdigest() == digest
