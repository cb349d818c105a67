"""One module for each thing that can be asked of a run: its table, its figure and its sentences."""
