"""Choosing a streaming model's features as it learns, and noticing drift."""
