"""Cells to ids: the vocabulary, bins and pairs."""
