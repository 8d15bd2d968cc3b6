"""A tree of merges, as Dask tasks. No task changes its inputs, so any can be run again."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from nbstream.models.classifier import Classifier

try:
    import dask
except ImportError:
    raise ImportError('this needs Dask: run pip install ".[dask]" in the clone') from None

# Every merge holds this many models at once, and fits the weights only once for all of them.
_BRANCHES = 8

Merge = Callable[[Classifier, Sequence[Classifier]], None]


def untaught(model: Classifier) -> Classifier:
    """A new model that reads records just as this one does."""
    roles = model._engine.roles
    fresh = model.clone({"counts": roles.counts} if model._early is None else {})
    fresh._engine.roles = dataclasses.replace(fresh._engine.roles, composes=roles.composes)
    fresh.label_column = model.label_column
    return fresh


def _merged(merge: Merge, first: Classifier, *rest: Classifier) -> Classifier:
    merge(model := copy.deepcopy(first), rest)
    return model


def last_level(shards: list[Any], merge: Merge) -> list[Any]:
    """Delayed models, merged until few enough are left for one more merge."""
    task = dask.delayed(partial(_merged, merge), name="merge")
    while len(shards) > _BRANCHES:
        shards = [task(*shards[at : at + _BRANCHES]) for at in range(0, len(shards), _BRANCHES)]
    return shards
