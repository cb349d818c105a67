"""A language model: its identity, its vocabulary and its forward passes."""
