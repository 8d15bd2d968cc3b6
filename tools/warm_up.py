"""Compiles the kernels once, on two cores, so that test workers need not each do so."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import nbstream


def exercise(kind):
    model, X = getattr(nbstream, kind)(), np.random.default_rng(0).integers(3, size=(400, 4))
    model.learn_many(X, X[:, 0])
    model.explain_one({0: 1})
    if kind == "NaiveBayes":
        nbstream.select_features(X, X[:, 0])


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(exercise, ["StreamingNB", "NaiveBayes"]))
