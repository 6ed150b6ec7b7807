"""Plain float64 readings of the models, which share no code with the kernels."""
