"""Search, trials and interference: a model in, plain records out."""
