import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbstream.stats.cuts import change_points

ruptures = pytest.importorskip("ruptures")

CASES = json.loads((Path(__file__).parents[1] / "fixtures" / "pelt_cases.json").read_text())


def segment_cost(curve, start, end):
    squares = np.square(curve[start:end] - curve.mean()).sum()
    return (end - start) * math.log(max(squares / (end - start), 1e-11))


def total_cost(curve, cuts, penalty):
    bounds = [0, *cuts, len(curve)]
    return sum(map(segment_cost, [curve] * len(bounds), bounds, bounds[1:])) + penalty * len(cuts)


def unpruned(curve, penalty, min_size):
    best = {0: -penalty}
    for end in range(min_size, len(curve) + 1):
        starts = [start for start in best if end - start >= min_size]
        best[end] = min(best[start] + segment_cost(curve, start, end) for start in starts) + penalty
    return best[len(curve)]


class VarianceCost(ruptures.base.BaseCost):
    model, min_size = "variance about the whole mean", 2

    def fit(self, signal):
        self.signal = signal
        return self

    def error(self, start, end):
        return segment_cost(self.signal, start, end)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_equals_r(case):
    found = change_points(
        np.array(case["signal"]), "pelt", case["penalty"], case["min_size"], exact=True
    )
    assert found == case["change_points"]


@given(
    st.integers(0, 10**6), st.integers(10, 50), st.integers(1, 5), st.floats(0.5, 8), st.booleans()
)
def test_equals_unpruned_dynamic_programming(seed, length, min_size, penalty, ordered):
    rng = np.random.default_rng(seed)
    curve = rng.normal(size=length) * rng.choice([0.1, 1, 10], 5).repeat(10)[:length]
    curve = -np.sort(-curve) if ordered else curve
    cuts = change_points(curve, "pelt", penalty, min_size)
    assert np.diff([0, *cuts, length]).min() >= min_size
    assert total_cost(curve, cuts, penalty) == pytest.approx(unpruned(curve, penalty, min_size))


@pytest.mark.parametrize("seed", range(10))
def test_equals_ruptures_given_the_same_cost(seed):
    rng = np.random.default_rng(seed)
    curve = -np.sort(-np.concatenate([rng.chisquare(30, 15), rng.chisquare(1, 65)]))
    search = ruptures.Pelt(custom_cost=VarianceCost(), min_size=2, jump=1)
    assert change_points(curve) == search.fit_predict(curve, pen=math.log(80))[:-1]


@pytest.mark.parametrize("curve", [[], [1.0], [9.0, 1.0], [9.0, 5.0, 1.0], [0.1] * 500])
def test_short_and_constant_curves_have_no_change_points(curve):
    assert change_points(np.array(curve)) == []


def test_a_million_scores_still_show_where_the_signal_ends():
    rng = np.random.default_rng(0)
    curve = -np.sort(-np.concatenate([rng.normal(30, 2, 50), rng.normal(size=10**6)]))
    assert 50 in change_points(curve)
