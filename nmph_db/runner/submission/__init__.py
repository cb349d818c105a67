"""Check a request against its model and files, and store it as a run."""
