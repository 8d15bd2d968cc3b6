"""Opening a saved model of any kind."""

import os

from nbstream.errors import ModelFileError
from nbstream.models.classifier import Classifier
from nbstream.models.naive_bayes import NaiveBayes
from nbstream.models.streaming import StreamingNB
from nbstream.storage import container

_KINDS: dict[str, type[Classifier]] = {model._kind: model for model in (StreamingNB, NaiveBayes)}


def from_bytes(content: bytes) -> Classifier:
    """Undo a model's `to_bytes`."""
    kind, facts, arrays = container.decode(content)
    if kind not in _KINDS:
        raise ModelFileError(f"it holds a {kind!r:.40}, which this release does not know")
    with container.expecting_sound_content():
        return _KINDS[kind]._restore(facts, arrays)


def load(path: str | os.PathLike[str]) -> Classifier:
    """Open a file written by `save`. Nothing in it is ever run as code."""
    try:
        return from_bytes(container.read(path))
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from None
