"""`nmph doctor`: whether this installation, store and device give right answers."""
