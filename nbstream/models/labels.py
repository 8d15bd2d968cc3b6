"""Checking labels and weights before any record is learnt."""

import decimal
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nbstream.arrays import Array
from nbstream.counting.tables import LARGEST_WEIGHT
from nbstream.errors import InputError, RecordError
from nbstream.inputs.names import storable
from nbstream.inputs.values import is_missing
from nbstream.models.options import amount

MOST_CLASSES = 1000
Costs = dict[Hashable, float] | str | None


class Targets(NamedTuple):
    """Row i has the label `labels[codes[i]]`. A row of weight 0 is only predicted."""

    labels: list[Hashable]
    codes: Array
    weights: Array
    taught: list[int]  # The codes of the rows that have some weight.

    @classmethod
    def unlabelled(cls, rows: int) -> "Targets":
        return cls([None], np.zeros(rows, np.int64), np.zeros(rows), [])


def check_label(y: object) -> Hashable:
    """The label as a built-in value. A `Decimal` becomes an int or a float."""
    if is_missing(y):
        raise InputError(f"the label is missing ({y!r}), so the record cannot be learnt")
    if isinstance(y, decimal.Decimal):
        return check_label(int(y) if y.is_finite() and y == int(y) else float(y))
    return storable(y, "a label")


def check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(
            f"the labels have over {MOST_CLASSES:,} different values, the most classes that a "
            "model holds; is the label an amount or an id?"
        )


def check_weight(w: Any) -> float:
    return amount(w, "the weight w", LARGEST_WEIGHT)


def check_costs(costs: Any) -> Costs:
    if costs is None or (isinstance(costs, str) and costs == "balanced"):
        return costs
    if not isinstance(costs, Mapping):
        raise InputError(f'costs must be "balanced" or a dict from label to cost, not {costs!r}')
    return {check_label(y): amount(cost, f"costs[{y!r}]") for y, cost in costs.items()}


def misnamed_cost(costs: Costs, classes: Collection[Hashable]) -> str | None:
    """A message, if a cost is for no class, but nearly names one that has no cost."""
    if isinstance(costs, dict):
        unused = {str(y).strip().casefold(): y for y in costs if y not in classes}
        for label in classes if unused else ():
            if label not in costs and (key := str(label).strip().casefold()) in unused:
                return f"costs names {unused[key]!r}, which is no class; did you mean {label!r}?"
    return None


def _weights(w: Any, rows: int) -> Array:
    if w is None:
        return np.ones(rows)
    try:
        weights = np.array(np.broadcast_to(np.asarray(w, float), rows))
    except (TypeError, ValueError):
        raise InputError(f"w must be a number, or {rows} numbers: one for each row") from None
    check_weight(weights.min(initial=0.0).item())
    check_weight(weights.max(initial=0.0).item())
    return weights


def factorise(y: Any) -> tuple[list[Any], Array]:
    """The distinct labels, as Python values, and each row's place among them."""
    import pandas as pd
    import pyarrow as pa

    if isinstance(y, list | tuple | range):
        y = np.fromiter(y, object)  # Any other array would give mixed labels one type.
    elif np.ma.isMaskedArray(y):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    elif hasattr(y, "to_arrow"):
        y = np.fromiter(y, object) if str(getattr(y, "dtype", "")) == "Object" else y.to_arrow()
    if isinstance(y, pa.Array | pa.ChunkedArray):
        try:
            encoded = (y.combine_chunks() if hasattr(y, "chunks") else y).dictionary_encode()
        except pa.ArrowNotImplementedError:
            raise InputError(
                f"a label must be a string, a number or a bool, not {y.type}"
            ) from None
        codes, labels = encoded.indices.cast(pa.int64()).fill_null(-1), encoded.dictionary
    elif getattr(y, "ndim", 0) == 1:
        try:
            codes, labels = pd.factorize(y)
        except (TypeError, NotImplementedError) as error:
            raise InputError(f"a label must be a string, a number or a bool: {error}") from None
    else:
        raise InputError("y must be one column of labels")
    # A missing one has the code -1, which is the last label's.
    return [*labels.tolist(), None], np.require(codes, np.int64, ["C", "W"])


def taught_codes(labels: int, codes: Array) -> list[int]:
    is_taught = np.zeros(labels, bool)
    is_taught[codes] = True
    return np.flatnonzero(is_taught).tolist()


def check_targets(y: Any, w: Any, rows: int) -> Targets:
    """Labels and weights for this many rows, all of which can be learnt."""
    if isinstance(y, Targets):
        return y
    labels, codes = factorise(y)
    if len(codes) != rows:
        raise InputError(f"X has {rows} rows but y has {len(codes)} labels")
    weights = _weights(w, rows)
    taught = taught_codes(len(labels), codes if w is None else codes[weights > 0])
    check_class_count(len(taught))
    for code in taught:
        try:
            labels[code] = check_label(labels[code])
        except InputError as error:
            raise RecordError(
                int(((codes % len(labels) == code) & (weights > 0)).argmax()), str(error)
            ) from None
    return Targets(labels, codes, weights, taught)
