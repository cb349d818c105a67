"""Questions, answers and the rest of a run, as a page and as text. It knows no topic by name."""
