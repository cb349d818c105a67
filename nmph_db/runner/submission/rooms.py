"""The room of a run that is not stored yet. `RunView.room` gives the same once it is."""

from collections import defaultdict
from collections.abc import Iterable

from nmph_db.config.room import Room
from nmph_db.inputs.items import ItemTable
from nmph_db.records import PairSymbol, QuotedToken
from nmph_db.store.writing.runs import NewRun


def room_of(new: NewRun, items: ItemTable) -> Room:
    """Participants count as any two words, so that adding more of them keeps the grid."""
    meanings = dict.fromkeys(("x", "y", "w"), new.eligible.tolist())
    if new.origin["fills_from_vocabulary"]:
        meanings |= dict.fromkeys(("?", "a"), new.eligible.tolist())
    if not new.config.participants:
        meanings["x"] = [pair.x_id for pair in new.supplied]
        meanings["y"] = [pair.y_id for pair in new.supplied]
    room = Room(new.model.max_positions, len(new.origin["opening"]))
    return room.with_items(items.tokens, meanings | meanings_in(new.symbols))


def meanings_in(rows: Iterable[object]) -> dict[str, list[int]]:
    """The ids behind each quoted text and each `{column}`."""
    meanings = defaultdict(list)
    for row in rows:
        if isinstance(row, QuotedToken | PairSymbol):
            meanings[row.symbol].append(row.token_id)
    return meanings
