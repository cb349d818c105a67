"""Read runs and their results."""
