"""Observations, and the tests that are made on them."""
