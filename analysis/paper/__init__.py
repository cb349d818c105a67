"""The tables and figures of the paper's appendix, and our reading of its recipe."""
