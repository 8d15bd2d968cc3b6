"""Memory under an endless supply of new values, and PELT on a million scores.

python benchmarks/scale.py
"""

import multiprocessing
import resource
import timeit

import numpy as np
import pyarrow as pa

from nbstream import StreamingNB
from nbstream.stats.cuts import change_points

BATCH = 50_000
MARKS = 1_000_000, 10_000_000


def fresh_values(kind: str, start: int) -> object:
    names = [f"{kind}{number}" for number in range(start, start + BATCH)]
    return [{name: "x"} for name in names] if kind == "key" else pa.table({kind: names})


def peak_megabytes(kind: str) -> list[float]:
    model, peaks = StreamingNB(text=["token"]), []
    for start in range(0, MARKS[-1], BATCH):
        model.learn_many(fresh_values(kind, start), np.arange(BATCH) % 2)
        if start + BATCH in MARKS:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return peaks


if __name__ == "__main__":
    print("Peak memory of the process at 1 and 10 million distinct values")
    for kind in "id", "token", "key":
        with multiprocessing.get_context("spawn").Pool(1) as alone:
            print(
                "  {:<6}{:>6.0f} MB{:>6.0f} MB".format(kind, *alone.apply(peak_megabytes, [kind]))
            )
    rng = np.random.default_rng(0)
    curve = -np.sort(-np.concatenate([rng.normal(12, 4, 500), rng.normal(size=10**6)]))
    seconds = np.median(timeit.repeat(lambda: change_points(curve), number=1, repeat=9))
    print(f"PELT on a million scores: {seconds * 1e3:.0f} ms")
