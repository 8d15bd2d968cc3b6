"""The tokeniser."""
