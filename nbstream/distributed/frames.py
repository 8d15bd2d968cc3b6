"""A model's batch methods, for Dask frames. They run on whichever scheduler Dask is set to."""

import copy
from collections.abc import Hashable
from functools import partial
from typing import Any

from nbstream.distributed.tree import last_level, untaught
from nbstream.errors import InputError
from nbstream.models.classifier import Classifier
from nbstream.models.merging import merge_all


def _check(X: Any) -> None:
    if not hasattr(X, "map_partitions") or X.ndim != 2:
        raise InputError(f"X must be a Dask frame, not {type(X).__name__}")


def _partitions(X: Any, given: Any, name: str) -> list[Any]:
    """For each partition of X, its part of a series, or else the one value that was given."""
    if given is None or isinstance(given, str | int | float):
        return [given] * X.npartitions
    if getattr(given, "npartitions", None) != X.npartitions:
        raise InputError(f"{name} must be a Dask series with X's partitions, or a column's name")
    return given.to_delayed()


def _learnt(empty: Classifier, X: Any, y: Any, w: Any) -> Classifier:
    named: list[Hashable] = [own for own in (y, w) if isinstance(own, str)]
    y, w = (X[own] if isinstance(own, str) else own for own in (y, w))
    model = copy.deepcopy(empty)
    model.learn_many(X.drop(columns=named), y, w)
    return model


def learn_many(model: Classifier, X: Any, y: Any, w: Any = None) -> None:
    """Teach a model a Dask frame: a new model learns each partition, and all are merged into it.

    `y` and `w` are Dask series that are partitioned as X is, or names of X's columns, which then
    are no features. `w` may also be one number. If anything fails, the model is unchanged.
    """
    import dask

    _check(X)
    for name in y, w:
        if isinstance(name, str) and name not in X.columns:
            raise InputError(f"X has no column {name!r}")
    task = dask.delayed(partial(_learnt, untaught(model)), name="learn")
    shards = map(task, X.to_delayed(), _partitions(X, y, "y"), _partitions(X, w, "w"))
    merge_all(model, dask.compute(*last_level(list(shards), merge_all)))


def _answered(X: Any, model: Classifier, method: str) -> Any:
    # A model answers one batch at a time, so each thread needs its own.
    return getattr(copy.deepcopy(model), method)(X)


def _answers(model: Classifier, X: Any, method: str) -> Any:
    import dask

    _check(X)
    # One task holds it as it is now, so that it is sent to each worker only once.
    shared = dask.delayed(copy.deepcopy(model), traverse=False)
    return X.map_partitions(_answered, shared, method, meta=getattr(model, method)(X._meta))


def predict_proba_many(model: Classifier, X: Any) -> Any:
    """A lazy Dask frame with X's index, and a column for each class, in sorted order."""
    return _answers(model, X, "predict_proba_many")


def predict_many(model: Classifier, X: Any) -> Any:
    """A lazy Dask series with X's index, of the class decided on for each row."""
    return _answers(model, X, "predict_many")
