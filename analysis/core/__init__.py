"""What every analysis is made of: a run's rows, the choices, the estimators, and the drawing."""
