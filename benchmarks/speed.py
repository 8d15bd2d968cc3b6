"""Predict, then learn: nbstream beside its peers, at default settings, in one run.

python benchmarks/speed.py [--rows N] [--columns N] [--repeats N]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from river import linear_model, naive_bayes
from workloads import categorical_table

from nbstream import StreamingNB

START_UP_ROWS = 2_000
DICT_ROWS, SLOW_DICT_ROWS = 100_000, 20_000


def write_files(table: pa.Table, stem: Path) -> None:
    plain = {"quoting_style": "none", "include_header": False}
    csv.write_csv(table, f"{stem}.csv", csv.WriteOptions(quoting_style="none"))
    # VW gets the shortest lines that keep the columns apart: one letter and the value.
    features = [
        pc.binary_join_element_wise(f"{column:x}", table.column(column), "")
        for column in range(table.num_columns - 1)
    ]
    label = pc.if_else(pc.equal(table["label"], "yes"), "1 |", "-1 |")
    lines = pa.table({"line": pc.binary_join_element_wise(label, *features, " ")})
    csv.write_csv(lines, f"{stem}.vw", csv.WriteOptions(**plain))


def timed(*arguments: str) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True)
    return time.perf_counter() - began, done.stdout + done.stderr


def run_nbstream(stem: Path) -> tuple[float, float]:
    seconds, text = timed("-m", "nbstream", "run", f"{stem}.csv", "--label", "label", "--json")
    return seconds, json.loads(text)["error"]


def run_vw(stem: Path) -> tuple[float, float]:
    arguments = ["-d", f"{stem}.vw", "--loss_function", "logistic", "--binary"]
    program = f"import vowpalwabbit; vowpalwabbit.Workspace(arg_list={arguments}).finish()"
    seconds, text = timed("-c", program)
    return seconds, float(text.split("average loss = ")[1].split()[0])


def time_files(table: pa.Table, repeats: int) -> dict[str, tuple[float, float]]:
    """Whole processes. Start-up is left out by taking away the time of a tiny file."""
    runners = {"nbstream run": run_nbstream, "Vowpal Wabbit": run_vw}
    with tempfile.TemporaryDirectory() as folder:
        whole, tiny = Path(folder, "whole"), Path(folder, "tiny")
        write_files(table, whole)
        write_files(table[:START_UP_ROWS], tiny)
        run_nbstream(tiny)  # Compiles, if need be.
        trials = [[(*run(whole), run(tiny)[0]) for run in runners.values()] for _ in range(repeats)]
    return {
        name: ((seconds - start_up) / (len(table) - START_UP_ROWS), error)
        for name, (seconds, error, start_up) in zip(runners, np.median(trials, axis=0), strict=True)
    }


def time_loop(model, rows: list[dict], labels: list[bool]) -> tuple[float, float]:
    answers = []
    began = time.perf_counter()
    for x, y in zip(rows, labels, strict=True):
        answers.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    seconds = time.perf_counter() - began
    wrong = [answer.get(y, 0) <= 0.5 for answer, y in zip(answers, labels, strict=True)]
    return seconds / len(rows), float(np.mean(wrong))


def time_dicts(table: pa.Table, repeats: int) -> dict[str, tuple[float, float]]:
    rows = table[:DICT_ROWS].to_pylist()
    labels = [row.pop("label") == "yes" for row in rows]
    one_hot = [{f"{name}={value}": 1 for name, value in row.items()} for row in rows]
    time_loop(StreamingNB(), rows[:START_UP_ROWS], labels[:START_UP_ROWS])
    entrants = {
        "StreamingNB": (StreamingNB, rows),
        "River CategoricalNB": (naive_bayes.CategoricalNB, rows[:SLOW_DICT_ROWS]),
        "River LogisticRegression": (linear_model.LogisticRegression, one_hot),
    }
    trials = [
        [time_loop(make(), X, labels[: len(X)]) for make, X in entrants.values()]
        for _ in range(repeats)
    ]
    return dict(zip(entrants, np.median(trials, axis=0), strict=True))


def time_frames(table: pa.Table, repeats: int) -> dict[str, tuple[float, float]]:
    X, y = table.drop_columns("label").to_pandas(), table["label"].to_pandas()
    StreamingNB().predict_learn_many(X[:START_UP_ROWS], y[:START_UP_ROWS])
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        proba = StreamingNB().predict_learn_many(X, y)
        seconds.append(time.perf_counter() - began)
    return {"predict_learn_many": (np.median(seconds) / len(X), (proba.idxmax(axis=1) != y).mean())}


def report(title: str, results: dict[str, tuple[float, float]]) -> None:
    print(f"\n{title:<28}{'µs a record':>12}{'÷ nbstream':>12}{'error':>8}")
    ours = next(iter(results.values()))[0]
    for name, (seconds, error) in results.items():
        print(f"  {name:<26}{seconds * 1e6:>12.2f}{seconds / ours:>12.2f}{error:>8.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    data = categorical_table(options.rows, options.columns)
    report("A file", time_files(data, options.repeats))
    report("Dicts", time_dicts(data, options.repeats))
    report("A pandas frame", time_frames(data, options.repeats))
