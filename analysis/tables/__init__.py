"""The tables that users ask for, each a function of one run or several."""
