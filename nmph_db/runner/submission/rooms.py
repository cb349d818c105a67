"""The room of a run that is not stored yet. `RunView._room` gives the same once it is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from nmph_db.config.room import Room
from nmph_db.records import Item, PairSymbol, QuotedToken, Row
from nmph_db.store.writing.runs import NewRun


def room_of(new: NewRun) -> Room:
    """Participants count as any two words, so that adding more of them keeps the grid."""
    meanings = dict.fromkeys(("x", "y", "w"), new.eligible.tolist())
    if not new.config.participants:
        meanings["x"] = [pair.x_id for pair in new.supplied]
        meanings["y"] = [pair.y_id for pair in new.supplied]
    room = Room(new.model.max_positions, len(new.origin["opening"]))
    return widened(room, new.symbols, meanings=meanings)


def widened(
    room: Room,
    rows: Iterable[Row],
    stored: Iterable[Item] = (),
    meanings: Mapping[str, list[int]] | None = None,
) -> Room:
    """With the items that `rows` give to symbols. `meanings` has the ids behind further symbols."""
    lengths, ids = {}, defaultdict(list, meanings or {})
    for row in (*stored, *rows):
        if isinstance(row, Item):
            lengths[row.item_id] = len(row.token_ids)
        elif isinstance(row, QuotedToken | PairSymbol):
            ids[row.symbol].append(row.token_id)
    found = {symbol: [lengths[i] for i in each if i in lengths] for symbol, each in ids.items()}
    longest = {symbol: max(each) for symbol, each in found.items() if each}
    return replace(room, longest={**room.longest, **longest})
