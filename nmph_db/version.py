"""Version numbers of the package and of the method that it computes."""

__version__ = "0.4.0"

# Raise this when the same config and seed would give other rows. Runners refuse other versions.
METHOD_VERSION = 1
