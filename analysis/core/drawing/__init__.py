"""What every figure is made of. Matplotlib is imported only when something is drawn."""
