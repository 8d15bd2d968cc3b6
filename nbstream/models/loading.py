"""Opening a saved model of any kind."""

import copy
import os
from typing import TypeVar, overload

from nbstream.errors import ModelFileError
from nbstream.models.classifier import Classifier
from nbstream.models.naive_bayes import NaiveBayes, ShrunkNB
from nbstream.models.streaming import StreamingNB
from nbstream.storage import container, format_1
from nbstream.streaming.replay import refit

C = TypeVar("C", bound=Classifier)
# Passes over the sample. A refit is judged on the rows that it learnt from, so needs a margin.
_REFITS, _CLEARLY_BETTER = 6, 2.0
_KINDS: dict[str, type[Classifier]] = {model._kind: model for model in (StreamingNB, NaiveBayes)}


def from_bytes(content: bytes) -> Classifier:
    """Undo a model's `to_bytes`, from this release or an earlier one. Raises `ModelFileError`."""
    kind, facts, arrays = container.decode(content)
    if kind not in _KINDS:
        raise ModelFileError(f"it holds a {kind!r:.40}, which this release does not know")
    with container.expecting_sound_content():
        is_old = container.version_of(content) == 1
        facts, arrays = format_1.migrate(kind, facts, arrays) if is_old else (facts, arrays)
        is_shrunk = kind == NaiveBayes._kind and (
            arrays["model.shrinkage"].any() or (arrays["model.column.bins"] > 1).any()
        )
        model = (ShrunkNB if is_shrunk else _KINDS[kind])._restore(facts, arrays)
        return _mended(model) if is_old and isinstance(model, StreamingNB) else model


def _mended(model: StreamingNB) -> StreamingNB:
    """Format 1's weights could depend on the last few labels. If so, they are fitted again."""
    if (before := model.estimate()) is None:
        return model
    refitted = copy.deepcopy(model)
    refit(refitted._engine.handle, _REFITS)
    after = refitted.estimate() or before
    return refitted if before.log_loss > _CLEARLY_BETTER * after.log_loss else model


@overload
def load(path: str | os.PathLike[str]) -> Classifier: ...
@overload
def load(path: str | os.PathLike[str], kind: type[C]) -> C: ...
def load(path: str | os.PathLike[str], kind: type[Classifier] | None = None) -> Classifier:
    """Open a file written by `save`. Nothing in it is ever run as code.

    With `kind`, such as `StreamingNB`, the result has that type, and any other model is refused.
    Raises `ModelFileError` if the file is damaged or is not a model.
    """
    try:
        model = from_bytes(container.read(path))
        if kind and not isinstance(model, kind):
            raise ModelFileError(f"it holds a {model._kind}, not a {kind.__name__}")
        return model
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {os.fspath(path)}: {error}") from None
