"""The part of speed.py that times whole commands on a long file, beside Vowpal Wabbit."""

import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from timing import extra_memory, per, python, race, timed
from workloads import categorical_table

from nbstream.io.readers import Source

ROWS, FEW, REPEATS = 4_000_000, 2_000, 5


def write_files(table: pa.Table, stem: Path) -> None:
    csv.write_csv(table, f"{stem}.csv", csv.WriteOptions(quoting_style="none"))
    label, names = (
        pc.if_else(pc.equal(table["label"], "yes"), "1 |", "-1 |"),
        table.column_names[:-1],
    )
    # VW's time follows the length of its lines, so it gets the shortest as well as the usual.
    for style, prefixes in {
        "terse": map("{:x}".format, range(len(names))),
        "usual": map("{}=".format, names),
    }.items():
        features = [
            pc.binary_join_element_wise(prefix, table[name], "")
            for prefix, name in zip(prefixes, names, strict=True)
        ]
        lines = pa.table({"line": pc.binary_join_element_wise(label, *features, " ")})
        csv.write_csv(
            lines, f"{stem}.{style}", csv.WriteOptions(quoting_style="none", include_header=False)
        )


def nbstream_run(stem: Path) -> None:
    python("-m", "nbstream", "run", f"{stem}.csv", "--label", "label")


def nbstream_learn(stem: Path) -> None:
    model = stem.with_suffix(".nbs")
    model.unlink(missing_ok=True)
    python("-m", "nbstream", "learn", f"{stem}.csv", "--label", "label", "--model", model)


def nbstream_predict(stem: Path) -> None:
    python("-m", "nbstream", "predict", f"{stem}.nbs", f"{stem}.csv", "--output", f"{stem}.out")


def vw(style: str, options: str, stem: Path) -> None:
    arguments = f"-d {stem}.{style} --loss_function logistic --quiet {options.format(stem)}".split()
    python("-c", f"import vowpalwabbit; vowpalwabbit.Workspace(arg_list={arguments}).finish()")


def _seconds(run: Callable[[], None]) -> tuple[float, float]:
    """On the clock, and of CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return timed(run)[0], sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _compare(title: str, runners: dict[str, Callable[[Path], None]], *stems: Path) -> None:
    """VW's time jumps from run to run, so each gets its best. A tiny file gives the start-up."""
    trials = [
        [[_seconds(partial(run, stem)) for stem in stems] for run in runners.values()]
        for _ in range(REPEATS)
    ]
    whole, tiny = np.min(trials, 0).swapaxes(0, 1)
    costs = (whole - tiny) / (ROWS - FEW) * 1e6
    print(f"\n{title:<38}{'µs a row':>9}{'CPU µs':>8}{'start-up, s':>13}{'MB':>6}{'tiny MB':>9}")
    for (name, run), (wall, cpu), start in zip(runners.items(), costs, tiny[:, 0], strict=True):
        most, least = (extra_memory(partial(run, stem)) for stem in stems)
        print(
            f"  {name:<36}{wall:>9.2f}{cpu:>8.2f}{start:>13.1f}{most:>6.0f}{least:>9.0f}",
            flush=True,
        )


def files(folder: Path) -> None:
    table, whole, tiny = categorical_table(ROWS), folder / "whole", folder / "tiny"
    write_files(table, whole)
    write_files(table[:FEW], tiny)
    learners = {
        "nbstream run": nbstream_run,
        "nbstream learn": nbstream_learn,
        "Vowpal Wabbit, c7=v12": partial(vw, "usual", ""),
        "Vowpal Wabbit, 7v12": partial(vw, "terse", "-f {0}.vw"),
    }
    _compare("Learning a file of 20 categories", learners, whole, tiny)
    predictors = {
        "nbstream predict": nbstream_predict,
        "Vowpal Wabbit -t -p, 7v12": partial(vw, "terse", "-i {0}.vw -t -p {0}.out"),
    }
    _compare("Predicting it, and writing the answers", predictors, whole, tiny)
    query = f"select * from read_csv('{whole}.csv', all_varchar=true)"
    readers = {
        "our reader, on Arrow": lambda: sum(1 for _ in Source(f"{whole}.csv").blocks()),
        "DuckDB": lambda: sum(
            1 for _ in duckdb.connect(config={"threads": 1}).sql(query).to_arrow_reader(50_000)
        ),
    }
    race(
        "Reading that file on one core, a row",
        {name: per(ROWS, read) for name, read in readers.items()},
        1,
    )
