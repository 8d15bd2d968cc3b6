import math

import numpy as np
import pandas as pd
import pytest
from streams import error, taught

from nbstream import NaiveBayes, StreamingNB


@pytest.fixture(params=[(StreamingNB, 100), (NaiveBayes, 1)], ids=["streaming", "textbook"])
def teach(request):
    kind, times = request.param
    return lambda pairs: taught(kind(), pairs, times)


def column(**values):
    return [({"v": v}, label) for label, own in values.items() for v in own]


BASE = column(a=[1, 2, 3], b=[7, 8, 9])


def test_a_class_with_no_spread_wins_its_own_value(teach):
    assert teach(column(a=[5, 5, 5], b=[1, 4, 9])).predict_one({"v": 5}) == "a"


def test_a_constant_column_is_no_evidence(teach):
    model = teach([({**x, "k": 4}, y) for x, y in [*BASE, ({"v": 2}, "a")]])
    for k in 4, 1000:
        expected = model.predict_proba_one({"v": 5})
        assert model.predict_proba_one({"v": 5, "k": k}) == pytest.approx(expected)


def test_a_class_of_one_row_wins_its_own_value(teach):
    assert teach([*BASE, ({"v": 20}, "c")]).predict_one({"v": 20}) == "c"


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_units_do_not_matter(teach, unit):
    model = teach([({"v": x["v"] * unit}, y) for x, y in BASE])
    assert [model.predict_one({"v": v * unit}) for v in (2, 8, 20)] == ["a", "b", "b"]


@pytest.mark.parametrize("wild", [1e200, math.inf, -math.inf, 10**400])
def test_one_wild_number_leaves_probabilities_finite(teach, wild):
    model = teach(BASE)
    model.learn_one({"v": wild}, "b")
    taught(model, BASE)
    for v in 2, 8, wild:
        assert sum(model.predict_proba_one({"v": v}).values()) == pytest.approx(1)
    assert model.predict_one({"v": 2}) == "a"


def test_a_tiny_column_is_heard_beside_a_huge_one(teach):
    small = column(a=[0.049, 0.05, 0.051], b=[0.059, 0.06, 0.061])
    model = teach([({**x, "big": 1e6 + 1e5 * (i % 3)}, y) for i, (x, y) in enumerate(small)])
    assert model.predict_proba_one({"v": 0.05, "big": 1e6})["a"] > 0.99


def test_a_column_seen_in_one_class_does_not_decide_everything(teach):
    rng = np.random.default_rng(0)
    pairs = [
        ({**x, "extra": rng.normal()} if y == "a" and rng.random() < 0.1 else x, y)
        for x, y in BASE * 5
    ]
    assert teach(pairs).predict_one({"v": 8, "extra": 0.0}) == "b"


def test_bins_follow_a_distribution_that_moves():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=20_000)
    # The class lies in the middle or at the edges, which no slope can tell.
    spread = np.where(y, rng.choice([-1, 1], len(y)), 0) + rng.normal(0, 0.1, len(y))
    X = pd.DataFrame({"v": spread + np.repeat([0, 1000], 10_000)})
    proba = StreamingNB().predict_learn_many(X, y)
    assert error(proba[11_000:], y[11_000:]) < 0.03
