"""Choosing features: χ², PELT, the reservoir's verdict and drift."""
