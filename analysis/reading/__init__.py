"""Reading runs: snapshots, layers, and the observations that every test starts from."""
