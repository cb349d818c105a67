"""Descriptive tables."""
