"""χ² on the window. With `selection=None` nothing is held out, so the window is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency
from streams import taught

from nbstream import StreamingNB


def ranked(X, y, w=None, **options):
    model = StreamingNB(selection=None, **options)
    model.learn_many(pd.DataFrame(X), y, w)
    return model.ranking().set_index("feature")


@given(st.integers(0, 10**6), st.integers(30, 400), st.integers(2, 4), st.integers(16, 200))
def test_chi2_equals_scipy_on_the_window(seed, rows, classes, window):
    rng = np.random.default_rng(seed)
    y, w = rng.integers(classes, size=rows), rng.choice([0.5, 1, 3], rows)
    X = pd.DataFrame(
        {"few": rng.choice(["a", "b", ""], rows), "text": rng.choice(["x y", "y"], rows)}
    )
    X["many"] = (y + rng.integers(8, size=rows)).astype(str)
    ranking = ranked(X, y, w, text=["text"], window=window)
    levels = {"few": X["few"], "many": X["many"], "text:x": X["text"] == "x y"}
    for name, level in levels.items():
        table = pd.crosstab(level[-window:].to_numpy(), y[-window:], w[-window:], aggfunc="sum")
        expected = chi2_contingency(table.fillna(0), correction=False)
        assert ranking.at[name, "chi2"] == pytest.approx(expected.statistic, abs=1e-9)
        assert ranking.at[name, "df"] == expected.dof
        z = np.sqrt(2 * expected.statistic) - np.sqrt(2 * expected.dof - 1)
        assert ranking.at[name, "z"] == pytest.approx(z, abs=1e-6)


def test_levels_are_categories_not_amounts():
    ranking = ranked({"v": [0, 2] * 10 + [1] * 20}, [0] * 20 + [1] * 20, categorical=["v"])
    assert ranking.loc["v", ["chi2", "df"]].tolist() == [pytest.approx(40), 2]


def test_a_tokens_absence_counts():
    ranking = ranked({"t": ["prize"] * 30 + ["other"] * 10}, [0] * 20 + [1] * 20, text=["t"])
    assert ranking.at["t:prize", "chi2"] == pytest.approx(40 / 3)


def test_a_good_bit_beats_a_unique_id():
    y = np.arange(200) % 2
    X = {"id": [f"u{i}" for i in range(200)], "bit": (y ^ (np.arange(200) % 20 < 2)).astype(bool)}
    assert ranked(X, y).index.tolist() == ["bit", "id"]


def test_huge_scores_are_strictly_ordered():
    y = np.arange(4000) % 2
    ranking = ranked({"half": np.where(np.arange(4000) < 2000, y, 2).astype(str), "all": y > 0}, y)
    assert ranking["chi2"].tolist() == pytest.approx([4000, 2000])
    assert ranking.at["all", "z"] > ranking.at["half", "z"]


def test_a_constant_column_is_no_evidence():
    ranking = ranked({"same": ["k"] * 40, "bit": [True, False] * 20}, [0, 1] * 20)
    assert ranking.loc["same", ["chi2", "df", "z"]].tolist() == [0, 0, 0]


def test_no_subset_is_chosen_from_a_window_with_one_class():
    model = taught(
        StreamingNB(window=50), [({"a": str(i % 3), "b": i}, "only") for i in range(500)]
    )
    assert model.swaps == []
    assert sorted(model.selected) == ["a", "b"]
    assert (model.ranking()[["chi2", "df", "z"]] == 0).all(axis=None)
