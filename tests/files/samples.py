"""A small vocabulary, and ways to put tables into files."""

from openpyxl import Workbook

from nmph_db.inputs.pairs import read_pairs, resolve_pairs
from nmph_db.inputs.spelling import Spelling
from nmph_db.inputs.tokens import TokenTable

AWKWARD = ["=", "-", "'-", "'s", "@", ",", '"', "\n", "\r", "\t", ";\n", "▁\n", "▁▁", "▁", "␀"]
AWKWARD += ["NA", "null", "None", "nan", "True", "007", "7", "<Ã>", "=sum"]
WORDS = ["cat", "▁cat", "dog", "▁dog", "▁river", "Cat", "café", "moon", "word", "x", "y"]
TEXTS = dict(enumerate([*WORDS, *AWKWARD]))
ID = {text: token_id for token_id, text in TEXTS.items()}


def pieces(text):
    """The longest token at each point."""
    rest, ids = text.replace(" ", "▁"), []
    while rest:
        piece = max((token for token in ID if rest.startswith(token)), key=len, default="")
        ids += [ID[piece]] if piece else []
        rest = rest[len(piece) or 1 :]
    return ids


TOKENS = TokenTable(TEXTS, pieces)


def load(source, columns=(), encoding=None, as_words=False):
    pair_list = read_pairs(source, columns, encoding, as_words)
    return resolve_pairs(pair_list, Spelling(TOKENS, as_words))


def spelt(resolved):
    return [(TEXTS[pair.x_id], TEXTS[pair.y_id]) for pair in resolved.pairs]


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path
