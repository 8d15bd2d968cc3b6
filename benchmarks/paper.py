"""The tables of Kim, Choi and Park (2015), run again beside our default method.

python benchmarks/paper.py [--repeats N] [--data FOLDER] [--figure docs/cuts.svg]
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from nbstream import NaiveBayes, select_features
from nbstream.io.report import charts
from nbstream.io.synthetic import draw
from nbstream.models.reporting import overview_of

TEST_ROWS = 1000


def error(model, X, y) -> float:
    return float((np.asarray(model.predict_many(X)) != np.asarray(y)).mean())


def simulated(features: int, rows: int, seed: int) -> dict[str, float]:
    X, y, signal = draw(np.random.default_rng([features, rows, seed]), rows + TEST_ROWS, features)

    def plain(columns: list[int]) -> float:
        model, chosen = NaiveBayes(categorical=range(len(columns))), X[:, columns]
        model.learn_many(chosen[:rows], y[:rows])
        return error(model, chosen[rows:], y[rows:])

    paper, default, fdr = (
        select_features(X[:rows], y[:rows], method, seed) for method in ("paper", "cv", "fdr")
    )
    true_picks = np.isin(paper.selected, signal).sum()
    return {
        "no selection": plain(list(range(features))),
        "paper": error(paper.model, X[rows:], y[rows:]),
        "paper: true picks": true_picks,
        "paper: false picks": len(paper.selected) - true_picks,
        "default: plain model": plain(default.selected),
        "default: its own model": error(default.model, X[rows:], y[rows:]),
        "default: features kept": len(default.selected),
        "fdr: share of false picks": (~np.isin(fdr.selected, signal)).sum()
        / max(1, len(fdr.selected)),
    }


def real(path: Path, seed: int) -> dict[str, float]:
    X = pd.read_csv(path).sample(frac=1, random_state=seed)
    y, rows = X.pop("label"), round(0.7 * len(X))
    found = {}
    for method in "paper", "cv":
        result = select_features(X[:rows], y[:rows], method, seed)
        found[f"{method}: error"] = error(result.model, X[rows:], y[rows:])
        found[f"{method}: features kept"] = len(result.selected)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--data", type=Path, help="a folder with spambase.csv.gz and splice.csv.gz")
    parser.add_argument("--figure", type=Path, help="draw the sorted scores here, and stop")
    options = parser.parse_args()
    if options.figure:
        example = select_features(*draw(np.random.default_rng(0), 1000, 500)[:2])
        options.figure.write_text(charts.sorted_scores(overview_of(example).cuts), "utf-8")
        raise SystemExit
    cells = itertools.product((100, 500, 1000), repeat=2)
    tables = [{f"{p}/{n}": (simulated, p, n) for p, n in cells}]
    if options.data:
        tables.append(
            {name: (real, options.data / f"{name}.csv.gz") for name in ("spambase", "splice")}
        )
    with ProcessPoolExecutor() as pool:
        for table in tables:
            jobs = {
                name: [pool.submit(*task, seed) for seed in range(options.repeats)]
                for name, task in table.items()
            }
            means = {
                name: pd.DataFrame(job.result() for job in own).mean() for name, own in jobs.items()
            }
            print(pd.DataFrame(means).round(4).to_string(), end="\n\n")
