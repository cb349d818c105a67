"""The work queue: tasks, leases, workers and progress."""
