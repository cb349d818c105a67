"""The ids of one run's items. An item of one token has that token's id."""

from collections.abc import Iterable

from nmph_db.inputs.tokens import Spelt, TokenTable
from nmph_db.records import Item


class ItemTable:
    """Numbers items of several tokens as they come, after those that the run has `stored`."""

    def __init__(self, tokens: TokenTable, stored: Iterable[Item] = ()) -> None:
        self._tokens = tokens
        self._items = {item.item_id: item for item in stored}
        self._ids = {tuple(item.token_ids): item.item_id for item in self._items.values()}
        self.added: list[Item] = []

    @property
    def tokens(self) -> dict[int, list[int]]:
        return {item_id: item.token_ids for item_id, item in self._items.items()}

    def id_of(self, spelt: Spelt) -> int:
        if len(spelt.tokens) == 1:
            return spelt.tokens[0]
        if spelt.tokens not in self._ids:
            item = Item(self._tokens.vocab_size + len(self._items), spelt.text, list(spelt.tokens))
            self._items[item.item_id], self._ids[spelt.tokens] = item, item.item_id
            self.added.append(item)
        return self._ids[spelt.tokens]

    def text(self, item_id: int) -> str:
        item = self._items.get(item_id)
        return item.text if item else self._tokens.texts[item_id]

    def content(self, item_id: int) -> int | list[int]:
        """What an id means outside its run."""
        item = self._items.get(item_id)
        return item.token_ids if item else item_id
