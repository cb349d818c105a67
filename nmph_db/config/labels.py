"""Checks on the text that users attach to a run."""

import unicodedata

from nmph_db.config.faults import shown
from nmph_db.config.limits import MAX_LABEL_LENGTH
from nmph_db.errors import InputError


def check_label(label: object, kind: str) -> str:
    """A run name or tag: any text on one line."""
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"A {kind} must be text that is not blank, not {shown(label)}.")
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"A {kind} can have {MAX_LABEL_LENGTH} characters, not {len(label)}.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        raise InputError(f"The {kind} {label!r} holds a control character or invalid Unicode.")
    return label


def check_note(note: object, kind: str = "note") -> str:
    """A note: any text that both databases can hold."""
    if not isinstance(note, str) or not note.strip():
        raise InputError(f"A {kind} must be text that is not blank, not {shown(note)}.")
    return check_storable(note, kind)


def check_storable(text: str, kind: str) -> str:
    if "\0" in text or any(unicodedata.category(character) == "Cs" for character in text):
        raise InputError(f"A {kind} cannot hold a NUL character or invalid Unicode.")
    return text
