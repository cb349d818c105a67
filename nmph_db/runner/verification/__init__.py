"""Compute stored values a second time, plainly, and compare."""

# A pickled result of a release names it here.
from nmph_db.runner.verification.verification import Verification

__all__ = ["Verification"]
