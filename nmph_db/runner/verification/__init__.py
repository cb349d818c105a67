"""Compute stored values a second time, plainly, and compare."""
