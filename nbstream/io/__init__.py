"""What stands between a model and the outside: data files and metrics."""
