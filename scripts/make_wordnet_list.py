"""Rebuild the shipped WordNet lemma list and its licence from a WordNet 3.0 database folder.

apt install wordnet-base && python scripts/make_wordnet_list.py /usr/share/wordnet
"""

import gzip
import re
import sys
from pathlib import Path

DATA = Path(__file__).parent.parent / "nmph_db" / "data"


def main(folder: Path) -> None:
    lemmas = set()
    for part in ("noun", "verb", "adj", "adv"):
        lines = (folder / f"index.{part}").read_text().splitlines()
        lemmas |= {line.split(" ")[0] for line in lines if re.match(r"[a-z]+ ", line)}
    # Each index opens with the licence, on numbered lines that start with two spaces.
    licence = [re.sub(r"^ +\d+ ?", "", line).rstrip() for line in lines if line.startswith("  ")]
    listing = "".join(f"{lemma}\n" for lemma in sorted(lemmas))
    (DATA / "wordnet.txt.gz").write_bytes(gzip.compress(listing.encode(), mtime=0))
    (DATA / "WORDNET-LICENSE").write_text("\n".join(licence) + "\n")
    print(f"{len(lemmas):,} lemmas")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
