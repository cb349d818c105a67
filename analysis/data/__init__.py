"""Reading runs: snapshots, layers, groups, and what to say when data is missing."""
