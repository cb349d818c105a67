"""Phases, levels, statistics, figures and reports, rebuilt from the store alone."""
