"""The tokens that open every prompt of a run: BOS and the prefix, or the chat template."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from nmph_db.config import RunConfig
from nmph_db.errors import InputError

if TYPE_CHECKING:
    from nmph_db.lm.identity import Identity

# Such as <think>, </think>, <seed:think> and [THINK].
_THINKING_TAG = re.compile(r"[<\[]/?(?:\w+:)?think(?:ing)?[>\]]", re.IGNORECASE)
# Base models ship chat templates too, so only the name tells that a model was tuned on its own.
_TUNED_NAME = re.compile(r"[-_](instruct|chat|it)\b", re.IGNORECASE)


def opening_of(config: RunConfig, identity: Identity) -> list[int]:
    info = identity.info
    if config.chat:
        _check_template(identity)
        ids = identity.encode(identity.as_chat(config.prefix))
    else:
        # Under as_words, the first word brings its own space.
        ids = identity.encode(config.prefix.rstrip(" ") if config.as_words else config.prefix)
        if ids[:1] != [info.bos_id]:
            ids = [info.bos_id, *ids]
    if not identity.unknown_ids.isdisjoint(ids) or not identity.token_texts.keys() >= set(ids):
        raise InputError(f"The prefix has text for which {info.name} has no token. Reword it.")
    if not ids:
        raise InputError(f"The chat template of {info.name} gives no text. Give it a prefix.")
    return ids


def _check_template(identity: Identity) -> None:
    name = identity.info.name
    if not identity.has_chat_template:
        raise InputError(
            f"chat needs a chat template, and {name} has none. Use an instruction-tuned "
            "model, or give the prefix without chat."
        )
    # A system prompt may mention the tags, so only what follows the user's turn counts.
    _, _, reply = identity.as_chat("Hello.").rpartition("Hello.")
    tags = _THINKING_TAG.findall(reply)
    if tags and "/" not in tags[-1]:
        raise InputError(
            f"The chat template of {name} leaves {tags[-1]} open, even when asked for no thinking, "
            "so the model would read the study as its own thoughts. Leave out chat, and write the "
            "whole opening as the prefix."
        )


def template_notices(config: RunConfig, identity: Identity) -> list[str]:
    name = identity.info.name
    if config.chat or not identity.has_chat_template or not _TUNED_NAME.search(Path(name).name):
        return []
    return [
        f"{name} has a chat template, and this run does not use it. An instruction-tuned model "
        "may hardly learn outside its template. To use it, start a run with the option chat."
    ]
