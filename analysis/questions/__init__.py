"""From a stored question to its answer in words, and the pairs that it needs."""
