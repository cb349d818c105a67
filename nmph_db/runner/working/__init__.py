"""Claim tasks, compute them and commit their rows."""
