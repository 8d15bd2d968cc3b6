"""The scoreboard with selection and without, its noisy streams shuffled, and one pass over MNIST.

python benchmarks/accuracy.py FOLDER

FOLDER holds scoreboard.py, and the public data sets in data/.
"""

import importlib
import json
import sys
from pathlib import Path

import pandas as pd

from nbstream import NaiveBayes, StreamingNB

SHUFFLES = 10


def noise_trials(scoreboard, spec: dict, data: Path) -> pd.DataFrame:
    """Errors on the same rows in several orders. The stream without its noise shows the floor."""
    (X, y), trials = scoreboard.load(spec, data), []
    ways = {
        "selection": (X, {}),
        "none": (X, {"selection": None}),
        "no noise": (X.filter(regex="^(?!noise)"), {}),
    }
    for seed in range(SHUFFLES):
        labels = y.sample(frac=1, random_state=seed)
        trials.append(
            {
                way: scoreboard.score(
                    scoreboard.run(spec, rows.loc[labels.index], labels, **options), labels
                )[0]
                for way, (rows, options) in ways.items()
            }
        )
    return pd.DataFrame(trials)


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
    for name, spec in streams.items():
        if "noise" in spec:
            errors = noise_trials(scoreboard, spec, data)
            wins = (errors["selection"] < errors["none"]).sum()
            print(name, errors.mean().round(4).to_dict(), f"selection won {wins} of {SHUFFLES}")
    X = pd.read_csv(data / "mnist.csv.gz", engine="pyarrow")
    y, X = X.pop("label"), X > 127
    for model in NaiveBayes(), StreamingNB():
        model.learn_many(X[:60_000], y[:60_000])
        right = (model.predict_many(X[60_000:]) == y[60_000:]).mean()
        print(f"MNIST, {type(model).__name__}: {right:.1%} of the test rows")
