"""The part of speed.py that times each kind of value, and late labels, beside plain records."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from timing import timed
from workloads import categorical_table

from nbstream import NBClassifier, StreamingNB

SIZES, LATE = (2_000, 200_000), 200


def _tables(rows: int) -> tuple[dict[str, pa.Table], list[bool]]:
    """Twenty categories, and the same with one kind of value added or put in their place."""
    rng, table = np.random.default_rng(0), categorical_table(rows)
    y, plain = (table["label"].to_numpy() == "yes").tolist(), table.drop_columns("label")
    times = np.datetime64("2026-01-01", "us") + rng.integers(3e7, size=rows).astype("m8[s]")
    tags = [[f"t{tag}" for tag in own] for own in rng.integers(100, size=(rows, 5)).tolist()]
    names = [f"{own:x}.example" for own in rng.integers(2**32, size=rows).tolist()]
    halves = {
        name: plain.select(range(first, first + 10)).to_struct_array()
        for name, first in (("user", 0), ("item", 10))
    }
    return {
        "20 categories": plain,
        "The same, nested in two dicts": pa.table(halves),
        "With a time": plain.append_column("at", [times]),
        "With a list of five tags": plain.append_column("tags", [tags]),
        "With a name's n-grams": plain.append_column("name", [names]),
    }, y


def _one_by_one(model: StreamingNB, rows: list[dict], y: list[bool], late: int = 0) -> None:
    for at, x in enumerate(rows):
        model.predict_proba_one(x)
        if at >= late:
            model.learn_one(rows[at - late], y[at - late])


def _microseconds(rows: int, work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(3)) / rows * 1e6


def kinds(folder: Path) -> None:
    found: dict[str, dict] = {}
    for rows in SIZES:
        tables, y = _tables(rows)
        as_frame, as_dicts = (found.setdefault(f"{way} {rows:,}", {}) for way in ("frame", "dicts"))
        cost = partial(_microseconds, rows)
        for name, table in tables.items():
            new = partial(StreamingNB, chars=["name"] if "name" in table.column_names else None)
            as_frame[name] = cost(lambda: new().answer_many(table, y))  # noqa: B023
            records = table.to_pylist()
            as_dicts[name] = cost(lambda: _one_by_one(new(), records, y))  # noqa: B023
        plain = tables["20 categories"]
        records = plain.to_pylist()
        as_dicts["Labels 200 late"] = cost(lambda: _one_by_one(StreamingNB(), records, y, LATE))  # noqa: B023
        as_frame["NBClassifier.fit"] = cost(partial(NBClassifier().fit, plain.to_pandas(), y))
    print("\nKinds of value, µs a record\n", pd.DataFrame(found).round(1).to_string(na_rep=""))
