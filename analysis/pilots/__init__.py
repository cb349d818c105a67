"""How often a new run would detect a stated effect, judged from a pilot."""
