"""The tables of the paper's study: phases, levels of interference, and its appendix."""
