"""The classifiers that users call, and their file format."""
