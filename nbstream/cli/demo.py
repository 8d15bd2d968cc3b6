"""`nbstream demo`."""

import itertools

import numpy as np
from river import datasets

from nbstream.cli.terminal import announce_compiling, listed, show_table
from nbstream.io.metrics import Scorer, figures
from nbstream.io.synthetic import regime
from nbstream.models.streaming import StreamingNB

_FEATURES = 500
_CHECKPOINTS = (0, 50, 200, 1000, 3000)


def _error(model: StreamingNB, X: object, y: list[object]) -> float:
    scorer = Scorer(len(model.classes))
    answers = model.answer_many(X, y)
    scorer.update(answers, np.array([answers.classes.index(label) for label in y]))
    return figures(scorer.card, answers.classes)["error"]


def _phishing() -> None:
    print("1. Phishing web pages, a real data set. Each is predicted, then learnt.\n")
    X, y = zip(*datasets.Phishing(), strict=True)
    model = StreamingNB()
    error = _error(model, X, list(y))
    show_table(
        [
            ("Records", f"{model.records:,}"),
            ("Error", f"{error:.1%}"),
            ("Selected", listed(model.selected)),
        ]
    )


def _drift() -> None:
    print(f"\n2. A drifting stream. 50 of {_FEATURES} columns carry signal, and twice it moves.\n")
    rng, model, rows = np.random.default_rng(0), StreamingNB(), []
    for event in "the start", "the signal moved", "it moved again":
        X, y, signal = regime(rng, _CHECKPOINTS[-1], _FEATURES)
        for start, end in itertools.pairwise(_CHECKPOINTS):
            error = _error(model, X[start:end], y[start:end].tolist())
            active = set(model.selected)
            found = len(active & signal)
            bar = f"{'#' * (found // 5):.<10} {found}"
            rows.append((f"{end:>5,} after {event}", f"{error:>5.1%}", bar, len(active) - found))
    show_table(rows, ["Records", "Error", "Signal selected", "Noise selected"])
    print("\nNow try your own file: nbstream run FILE --label COLUMN")


def run_demo() -> None:
    announce_compiling()
    _phishing()
    _drift()
