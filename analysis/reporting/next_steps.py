"""Take the shell commands out of messages, and gather them in one list."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

# A message's last sentence, such as "Add with: nmph extend ...".
_REMEDY = re.compile(r"(?<=\.) ([A-Z][a-z, ]*:) (?=nmph )")


class NextStep(NamedTuple):
    reasons: list[str]
    action: str


class NextSteps:
    """Each command once, with the messages that it answers. `db` is added as `--db`."""

    def __init__(self, run_names: Iterable[str], db: str | None = None) -> None:
        self._run_names = {form for name in run_names for form in (name, f"run:{name}")}
        self._db = [] if db is None else ["--db", db]
        self.by_command: dict[str, NextStep] = {}

    def take(self, message: str) -> str:
        """The message without its closing command, which joins the list."""
        for remedy in _REMEDY.finditer(message):
            if words := self._words(message[remedy.end() :]):
                reason = message[: remedy.start()]
                reasons = self.add(words, remedy[1]).reasons
                own = reason[max(0, reason.find("The run ")) :]  # a finding may lead up to it
                if own not in reasons:
                    reasons.append(own)
                return reason
        return message

    def without_remedy(self, messages: Iterable[str]) -> list[str]:
        """Those of the messages that have no command. The others join the list."""
        return [message for message in messages if self.take(message) == message]

    def add(self, words: list[str], action: str) -> NextStep:
        command = shlex.join([*words[:2], *self._db, *words[2:]])
        return self.by_command.setdefault(command, NextStep([], action))

    def _words(self, command: str) -> list[str] | None:
        """A run's name can itself look like a remedy, but is not then a command about that run."""
        try:
            words = shlex.split(command)
        except ValueError:
            return None
        is_ours = shlex.join(words) == command and self._run_names & set(words[2:])
        return words if is_ours else None
