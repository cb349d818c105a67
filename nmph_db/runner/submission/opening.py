"""The tokens that open every prompt of a run: BOS, and the prefix or the chat template."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nmph_db.config import RunConfig
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from nmph_db.lm.identity import Identity


def opening_of(config: RunConfig, identity: Identity) -> list[int]:
    info = identity.info
    if config.chat and not identity.has_chat_template:
        raise InputError(
            f"chat needs a chat template, and {info.name} has none. Use an instruction-tuned "
            "model, or give the prefix without chat."
        )
    ids = identity.encode(identity.as_chat(config.prefix) if config.chat else config.prefix)
    if not identity.unknown_ids.isdisjoint(ids) or not identity.token_texts.keys() >= set(ids):
        raise InputError(f"The prefix has text for which {info.name} has no token. Reword it.")
    return ids if ids[:1] == [info.bos_id] else [info.bos_id, *ids]


def template_notices(config: RunConfig, identity: Identity) -> list[str]:
    if config.chat or not identity.has_chat_template:
        return []
    return [
        f"{identity.info.name} has a chat template, and this run does not use it. An "
        "instruction-tuned model may hardly learn outside its template. To use it, start a run "
        "with the option chat."
    ]
