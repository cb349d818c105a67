"""The read-only viewer that `nmph ui` serves. Its numbers and figures come from `analysis`."""
