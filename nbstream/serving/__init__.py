"""Answering over HTTP, with a model from a file or from Kafka."""

from nbstream.serving.routes import Route
from nbstream.serving.server import serve

__all__ = ["Route", "serve"]
