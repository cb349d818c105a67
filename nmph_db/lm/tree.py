"""Prompts that start alike, and what to read in them. Nothing here needs torch.

Such prompts form a tree:

- the *trunk* is the longest start that they have;
- a *branch* is the few tokens with which one prompt ends, or several go on;
- a branch's *fork* is the number of trunk tokens that come before it.

So `BOS x y` and `BOS x a x y` are the trunk `BOS x a` and two branches `x y`, with forks 1 and 3.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Branch(NamedTuple):
    """`path` has the index in `Tree.tokens` of each token of its prompt after the fork."""

    fork: int
    path: tuple[int, ...]

    @property
    def length(self) -> int:
        return self.fork + len(self.path)


class Place(NamedTuple):
    """A position in the prompt that ends with a branch."""

    branch: Branch
    position: int


class Tree:
    """Each of `states` lists places whose mean state is wanted. `logits` are wanted in sets."""

    def __init__(self, trunk: Sequence[int]) -> None:
        self._trunk = trunk
        self.trunk_length = 0  # as far as any branch needs it
        self.tokens: list[int] = []
        self.ends: list[Branch] = []  # for each of `tokens`, the branch cut off after it
        self.states: list[list[Place]] = []
        self.logits: list[list[Place]] = []

    def __len__(self) -> int:
        return self.trunk_length + len(self.tokens)

    @property
    def trunk(self) -> Sequence[int]:
        return self._trunk[: self.trunk_length]

    @property
    def prompts(self) -> set[Branch]:
        """Those in which something is wanted."""
        return {place.branch for places in (*self.states, *self.logits) for place in places}

    def fork(self, length: int) -> Branch:
        """The prompt that is the first tokens of the trunk."""
        self.trunk_length = max(self.trunk_length, length)
        return Branch(length, ())

    def grow(self, branch: Branch, tokens: Sequence[int]) -> Branch:
        """The prompt that goes on from another with some tokens."""
        for token in tokens:
            branch = Branch(branch.fork, (*branch.path, len(self.tokens)))
            self.tokens.append(token)
            self.ends.append(branch)
        return branch

    def prompt(self, branch: Branch) -> list[int]:
        return [*self._trunk[: branch.fork], *(self.tokens[index] for index in branch.path)]
