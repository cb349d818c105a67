"""Compare what a run has with its config, and queue the tasks that are missing."""
