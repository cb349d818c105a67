"""Estimators and their tests. They take numbers, and know nothing of runs or figures."""
