"""The scoreboard with selection and without, and one pass over MNIST.

python benchmarks/accuracy.py FOLDER

FOLDER holds scoreboard.py, and the public data sets in data/.
"""

import importlib
import json
import sys
from pathlib import Path

import pandas as pd

from nbstream import NaiveBayes, StreamingNB

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    sys.path.append(str(folder))
    scoreboard, data = importlib.import_module("scoreboard"), folder / "data"
    streams = json.loads((data / "streams.json").read_text())
    for options in {}, {"selection": None}:
        board = scoreboard.board(streams, data, **options)
        print(
            options or "defaults", scoreboard.geometric_means(board).round(3), sep="\n", end="\n\n"
        )
    X = pd.read_csv(data / "mnist.csv.gz", engine="pyarrow")
    y, X = X.pop("label"), X > 127
    for model in NaiveBayes(), StreamingNB():
        model.learn_many(X[:60_000], y[:60_000])
        right = (model.predict_many(X[60_000:]) == y[60_000:]).mean()
        print(f"MNIST, {type(model).__name__}: {right:.1%} of the test rows")
