"""The report, and what the viewer, the shell and IPython share with it."""
