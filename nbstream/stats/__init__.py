"""Statistics that know nothing of models: χ², change points and false discovery rates."""
