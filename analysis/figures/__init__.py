"""The `plot_*` functions. Matplotlib is imported only when something is drawn."""
