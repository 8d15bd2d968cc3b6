"""What merging costs, in accuracy and in time.

python benchmarks/merging.py [--data FOLDER] [accuracy] [cost]

The part `accuracy` needs the folder of public data sets.
"""

import argparse
import copy
import json
import sys
import time
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from nbstream import StreamingNB

SHARDS, TEST_SHARE = 8, 0.2


def real_streams(data: Path):
    """Each one's name, its rows and labels, shuffled, and its options."""
    for name, spec in json.loads((data / "streams.json").read_text()).items():
        if spec["group"] == "real":
            path = data / f"{spec['file']}.csv.gz"
            X = pd.read_csv(path, keep_default_na=False, na_values=[""], low_memory=False)
            X = X.drop(columns=spec.get("ignore", [])).sample(frac=1, random_state=0)
            yield name, X, X.pop("label"), {own: spec.get(own) for own in ("text", "categorical")}


def taught(X, y, rows=slice(None), **options) -> StreamingNB:
    model = StreamingNB(**options)
    model.learn_many(X.iloc[rows], y.iloc[rows])
    return model


def scores(model: StreamingNB, X, y) -> np.ndarray:
    """Error and log-loss. Half a mistake is added, so that a perfect score has a ratio."""
    proba = model.predict_proba_many(X)
    given = proba.to_numpy()[np.arange(len(y)), proba.columns.get_indexer(y)]
    given[~y.isin(proba.columns)] = 0
    wrong = (proba.idxmax(axis=1) != y).sum()
    return np.array([(wrong + 0.5) / len(y), -np.log(given.clip(1e-6)).mean()])


def merged_ratios(X, y, options: dict, ways: list[str]) -> dict[str, np.ndarray]:
    """A merged model's scores on the last rows over one learner's, for some ways of sharding."""
    known = int(len(y) * (1 - TEST_SHARE))
    rows, test = np.arange(known), (X.iloc[known:], y.iloc[known:])
    dealt = np.random.default_rng(0).integers(SHARDS, size=known)
    splits = {
        "consecutive": np.array_split(rows, SHARDS),
        "random": [rows[dealt == shard] for shard in range(SHARDS)],
        "one by one": np.array_split(rows, SHARDS),
        "by class": np.array_split(pd.factorize(y[:known])[0].argsort(kind="stable"), SHARDS),
    }
    alone, ratios = scores(taught(X, y, rows, **options), *test), {}
    for way in ways:
        first, *rest = (taught(X, y, part, **options) for part in splits[way])
        model = (
            reduce(StreamingNB.merge, rest, first) if way == "one by one" else first.merge(*rest)
        )
        ratios[way] = scores(model, *test) / alone
    return ratios


def accuracy_table(data: Path, ways: list[str]) -> pd.DataFrame:
    rows = {
        name: {
            (way, score): ratio
            for way, ratios in merged_ratios(X, y, options, ways).items()
            for score, ratio in zip(("error", "log-loss"), ratios, strict=True)
        }
        for name, X, y, options in real_streams(data)
    }
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return table


def accuracy(data: Path) -> None:
    print(f"\n{SHARDS} merged shards ÷ one learner, on the last {TEST_SHARE:.0%} of the rows")
    ways = ["consecutive", "random", "one by one", "by class"]
    print(accuracy_table(data, ways).round(3).to_string())


def cpu_seconds(work) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def cost() -> None:
    from workloads import categorical_table, numeric_table

    rng, rows, most = np.random.default_rng(0), 40_000, 16
    categories = categorical_table(most * rows)
    numbers, labels = numeric_table(most * rows, 20, 2)

    def with_ids(part: slice, columns: int):
        X = categories[part].drop_columns("label")
        for column in range(columns):
            X = X.append_column(f"id{column}", pa.array(rng.integers(10**6, size=rows)))
        return X, categories["label"][part], {"categorical": X.column_names[20:]}

    kinds = {
        "20 categories": lambda part: with_ids(part, 0),
        "20 numbers": lambda part: (numbers[part], labels[part], {}),
        "20 categories and an id": lambda part: with_ids(part, 1),
        "20 categories and 12 ids": lambda part: with_ids(part, 12),
    }
    print(f"\nCPU seconds to merge shards of {rows:,} rows at once")
    print(f"{'':<28}{'values':>9}{'MB':>7}" + "".join(f"{count:>7}" for count in (2, 8, most)))
    for name, make in kinds.items():
        shards = []
        for start in range(0, most * rows, rows):
            X, y, options = make(slice(start, start + rows))
            shards.append(StreamingNB(**options))
            shards[-1].learn_many(X, y)
        values = len(shards[0]._engine.state.encoder.vocabulary.live())
        print(f"  {name:<26}{values:>9,}{len(shards[0].to_bytes()) / 1e6:>7.1f}", end="")
        copy.deepcopy(shards[0]).merge(shards[1])  # Loads the kernels.
        for count in 2, 8, most:
            work = partial(copy.deepcopy(shards[0]).merge, *shards[1:count])
            print(f"{cpu_seconds(work):>7.2f}", end="", flush=True)
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    parts = {"cost": cost}
    if options.data:
        parts["accuracy"] = partial(accuracy, options.data)
    for name in options.parts or parts:
        parts.get(name, partial(sys.exit, f"no part {name!r}; `accuracy` needs --data"))()
