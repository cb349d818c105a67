"""An experiment tracker for associative learning in language models."""
