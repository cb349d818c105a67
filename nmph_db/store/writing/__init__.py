"""Create, change and copy runs, and write their results."""
