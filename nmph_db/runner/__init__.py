"""Turn requests into runs, and runs into rows: plan, claim, compute, commit."""
