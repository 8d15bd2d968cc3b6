"""A streaming Naive Bayes classifier that keeps choosing its own features."""

import importlib
from typing import TYPE_CHECKING, Any

from nbstream.errors import InputError, ModelFileError, NBStreamError

if TYPE_CHECKING:
    from nbstream.models.streaming import StreamingNB, load

__all__ = ["InputError", "ModelFileError", "NBStreamError", "StreamingNB", "load"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `nbstream --help` does not wait for numba.
    if name in ("StreamingNB", "load"):
        return getattr(importlib.import_module("nbstream.models.streaming"), name)
    raise AttributeError(f"module 'nbstream' has no attribute {name!r}")
