"""Seeded streams, and the plain loop that every other interface must agree with."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd

NBSTREAM = [sys.executable, "-m", "nbstream"]
_WORDS = np.array([f"word{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"])


def mixed(rows, seed=0, classes=3):
    """A category, a number, a bool, an id and a text that tell the class, some noise, and gaps."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    told = np.where(rng.random(rows) < 0.7, y, rng.integers(classes, size=rows))
    X = pd.DataFrame(
        {
            "colour": [f"colour{level}" for level in told],
            "size": (y + rng.normal(size=rows)).round(3),
            "member": rng.random(rows) < 0.2 + 0.5 * (y == 0),
            "shop": rng.integers(20, size=rows) + 10 * y,
            "note": [" ".join(_WORDS[(rng.integers(30, size=5) + 9 * c) % 64]) for c in y],
            **{f"noise{j}": rng.choice(list("pqr"), rows) for j in range(4)},
        }
    )
    for name in "colour", "size", "note":
        X[name] = X[name].mask(rng.random(rows) < 0.1)
    return X, pd.Series([f"class{label}" for label in y])


MARKS = {"text": ["note"], "categorical": ["shop"]}


def loop(model, X, y):
    answers = []
    for x, label in zip(X.to_dict("records") if hasattr(X, "iloc") else X, y, strict=True):
        answers.append(model.predict_proba_one(x))
        model.learn_one(x, label)
    return pd.DataFrame(answers).fillna(0.0).sort_index(axis=1)


def taught(model, pairs, times=1):
    for _ in range(times):
        for x, y in pairs:
            model.learn_one(x, y)
    return model


def error(proba, y):
    return float((proba.idxmax(axis=1).to_numpy() != np.asarray(y)).mean())


def saved(model, tmp_path):
    model.save(tmp_path / "snapshot.nbs")
    return (tmp_path / "snapshot.nbs").read_bytes()


@contextmanager
def running(role, *arguments, **options):
    """A Kafka role in a thread of this process."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(role, *arguments, **options, stop=stop)
        try:
            yield ended
        finally:
            stop.set()
            ended.result(60)
