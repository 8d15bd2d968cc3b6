"""Dicts, frames and matrices as rows of cells, the one form that kernels read."""
