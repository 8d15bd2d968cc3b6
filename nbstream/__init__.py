"""A streaming Naive Bayes classifier that keeps choosing its own features."""

import importlib
from typing import TYPE_CHECKING, Any

from nbstream.errors import InputError, ModelFileError, NBStreamError

if TYPE_CHECKING:
    from nbstream.atomic import locked
    from nbstream.io.readers import read_records
    from nbstream.models.estimators.classifier import NBClassifier as NBClassifier
    from nbstream.models.estimators.selector import FeatureSelector as FeatureSelector
    from nbstream.models.fixed_table import select_features
    from nbstream.models.loading import from_bytes, load
    from nbstream.models.naive_bayes import NaiveBayes
    from nbstream.models.streaming import StreamingNB

    __version__: str

__all__ = [
    "InputError",
    "ModelFileError",
    "NBStreamError",
    "NaiveBayes",
    "StreamingNB",
    "from_bytes",
    "load",
    "locked",
    "read_records",
    "select_features",
]

# Imported on first use, so that `nbstream --help` does not wait for numba.
_HOMES = {
    "StreamingNB": "models.streaming",
    "NaiveBayes": "models.naive_bayes",
    "load": "models.loading",
    "locked": "atomic",
    "from_bytes": "models.loading",
    "select_features": "models.fixed_table",
    "NBClassifier": "models.estimators.classifier",
    "read_records": "io.readers",
    "FeatureSelector": "models.estimators.selector",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("nbstream")
    if name in _HOMES:
        return getattr(importlib.import_module(f"nbstream.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nbstream' has no attribute {name!r}")
