"""Every interface beside its fastest peer, at default settings, in one run.

python benchmarks/speed.py [--data FOLDER] [PART ...]

Kafka has its own script. The part `mail` needs the folder of public data sets.
"""

import argparse
import tempfile
import tracemalloc
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import applications
import commands
import kinds
import numpy as np
import pandas as pd
import pyarrow as pa
import ruptures
from river import linear_model, naive_bayes
from sklearn import feature_selection
from sklearn import naive_bayes as sk
from timing import per, race, timed
from workloads import categorical_table, numeric_table

from nbstream import StreamingNB, load, select_features
from nbstream.io.synthetic import draw
from nbstream.selection.choice import choose

FRAME_ROWS, DICT_ROWS, FEW = 2_000_000, 50_000, 2_000


def loop(model, rows: Iterable[dict], labels: list) -> float:
    wrong = 0
    for x, y in zip(rows, labels, strict=False):
        wrong += model.predict_proba_one(x).get(y, 0) <= 0.5
        model.learn_one(x, y)
    return wrong / len(labels)


def one_hot(row: dict) -> dict:
    return {f"{name}={value}": 1 for name, value in row.items()}


def dicts(folder: Path) -> None:
    rows = categorical_table(DICT_ROWS).to_pylist()
    labels = [row.pop("label") == "yes" for row in rows]
    coded = list(map(one_hot, rows))
    loop(StreamingNB(), rows[:FEW], labels)
    rivals = {
        "StreamingNB": per(DICT_ROWS, lambda: loop(StreamingNB(), rows, labels)),
        "River LogisticRegression, from the same dicts": per(
            DICT_ROWS, lambda: loop(linear_model.LogisticRegression(), map(one_hot, rows), labels)
        ),
        "River LogisticRegression, already one-hot": per(
            DICT_ROWS, lambda: loop(linear_model.LogisticRegression(), coded, labels)
        ),
        "River CategoricalNB": per(
            3 * FEW, lambda: loop(naive_bayes.CategoricalNB(), rows, labels[: 3 * FEW])
        ),
    }
    race("Dicts of 20 categories, a record", rivals)
    model = StreamingNB()
    slowest = max(
        timed(partial(model.learn_one, x, y))[0] for x, y in zip(rows, labels, strict=True)
    )
    print(f"  the slowest single learn_one took {slowest * 1e3:.0f} ms")
    path = folder / "model.nbs"
    race(
        "That model", {"save": per(1, lambda: model.save(path)), "load": per(1, lambda: load(path))}
    )


def _race_frames(title: str, X: pd.DataFrame, coded: np.ndarray, y: np.ndarray, make_peer) -> None:
    def ours() -> float:
        answers = StreamingNB().answer_many(X, y)
        return float((np.array(answers.classes)[answers.choices] != y).mean())

    def peer() -> float:
        model, wrong = make_peer().partial_fit(coded[:100], y[:100], np.unique(y)), 0
        for start in range(100, len(y), 10_000):
            span = slice(start, start + 10_000)
            wrong += (model.predict_proba(coded[span]).argmax(1) != y[span]).sum()
            model.partial_fit(coded[span], y[span])
        return float(wrong / len(y))

    StreamingNB().answer_many(X[:FEW], y[:FEW])
    race(
        title,
        {
            "StreamingNB": per(len(y), ours),
            "scikit-learn in batches, already coded": per(len(y), peer),
        },
    )


def frames(folder: Path) -> None:
    for rows, columns, classes, kind in (
        (FRAME_ROWS, 20, 2, "str"),
        (FRAME_ROWS, 20, 2, "category"),
        (20_000, 20, 2, "str"),
        (100_000, 200, 2, "str"),
        (500_000, 20, 20, "str"),
    ):
        X = categorical_table(rows, columns, classes).to_pandas()
        y = pd.factorize(X.pop("label"))[0]
        coded = np.column_stack([pd.factorize(X[name])[0] for name in X])
        peer = partial(sk.CategoricalNB, min_categories=coded.max(0) + 1)
        title = f"A frame of {rows:,} × {columns} {kind}, {classes} classes"
        _race_frames(title, X.astype(kind), coded, y, peer)
    for classes in 2, 20:
        X, y = numeric_table(200_000, 20, classes)
        title = f"A frame of 200,000 × 20 numbers, {classes} classes"
        _race_frames(title, pd.DataFrame(X), X, y, sk.GaussianNB)


def wide(folder: Path) -> None:
    X, y, _ = draw(np.random.default_rng(0), 3000, 5000)
    X = pd.DataFrame(np.array(list("abc"), object)[X]).add_prefix("x")
    models = {"selected": StreamingNB(), "selection=None": StreamingNB(selection=None)}
    for model in models.values():
        model.learn_many(X, y)
    rows, active = X[:300].to_dict("records"), len(models["selected"].selected)

    def fresh(model) -> tuple[float, float]:
        """As a consumer has them: made just now, and so still in the processor's cache."""
        calls = (partial(model.predict_proba_one, dict(x.items())) for x in rows)
        return np.mean([timed(call)[0] for call in calls]), np.nan

    rivals = {name: partial(fresh, model) for name, model in models.items()}
    race(f"Predicting with {active} of 5,000 columns, a new dict", rivals)
    for title, units, ask in (
        ("a stored dict", 300, lambda model: [model.predict_proba_one(x) for x in rows]),
        ("a frame's row", 3000, lambda model: model.predict_proba_many(X)),
    ):
        rivals = {name: per(units, partial(ask, model)) for name, model in models.items()}
        race(f"Predicting with {active} of 5,000 columns, {title}", rivals)


def selection(folder: Path) -> None:
    rng, model = np.random.default_rng(0), StreamingNB(text=["t"], max_values=2_000_000)
    # A million tokens, nearly all rare and a few thousand common, as in real text.
    ranks = (3e6 ** rng.random((40_000, 120))).astype(int)
    texts = pa.table({"t": [" ".join(map("w{:x}".format, row)) for row in ranks.tolist()]})
    model.learn_many(texts, (ranks % 50 == 7).sum(1) > (ranks % 50 == 8).sum(1))
    state, curve = model._engine.state, -np.sort(-rng.normal(size=1000))
    rivals = {
        f"one re-selection, {len(state.encoder.features()):,} features": per(
            1, lambda: choose(state, model._engine.handle, "pelt")
        ),
        "ruptures' PELT on 1,000": per(
            1, lambda: ruptures.Pelt("normal", jump=1).fit_predict(curve, pen=7)
        ),
    }
    race("Re-selection", rivals, 1)

    X, y, _ = draw(rng, 2000, 500_000)
    X = np.ascontiguousarray(X)
    select_features(X[:, :100], y)
    rivals = {
        "select_features": per(1, lambda: select_features(X, y)),
        "scikit-learn's chi2 alone": per(1, lambda: feature_selection.chi2(X, y)),
    }
    race("2,000 × 500,000 genotypes", rivals, 1)
    tracemalloc.start()
    select_features(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"  beyond the table, it allocates {peak / X.nbytes:.2f} times its size")
    tracemalloc.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    parts = {
        part.__name__: part
        for part in (
            commands.files,
            dicts,
            frames,
            kinds.kinds,
            wide,
            selection,
            applications.ranking,
        )
    }
    if options.data:
        parts["mail"] = partial(applications.mail, options.data)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or parts:
            parts[name](Path(scratch))
