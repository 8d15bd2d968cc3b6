import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from stats.test_pelt import VarianceCost
from streams import MARKS, mixed

from nbstream import FeatureSelector, InputError, StreamingNB, from_bytes, load, select_features
from nbstream.io.synthetic import draw, regime
from nbstream.offline.procedures import _deal
from nbstream.stats.cuts import change_points
from nbstream.stats.fdr import discoveries, log_p_values

SEARCHES = {"binseg": "Binseg", "bottomup": "BottomUp"}


def simulated(rows, features, seed=0):
    return draw(np.random.default_rng(seed), rows, features)


def error(model, X, y):
    return (model.predict_many(X) != y).mean()


@pytest.mark.parametrize("seed", range(3))
def test_the_papers_procedure_step_by_step(seed):
    X, y, _ = simulated(400, 120, seed)
    ranks = _deal(y, "paper", seed) == 0
    tests = [stats.chi2_contingency(pd.crosstab(x[ranks], y[ranks])) for x in X.T]
    v = np.array([(np.sqrt(2 * t.statistic) - np.sqrt(2 * t.dof - 1)) ** 2 for t in tests])
    order = np.argsort(-v.round(9), kind="stable")
    cuts = change_points(v[order])
    parts = [X[:, order[:cut]] for cut in cuts]
    errors = [
        1 - CategoricalNB().fit(p[ranks], y[ranks]).score(p[~ranks], y[~ranks]) for p in parts
    ]
    best = order[: cuts[np.argmin(errors)]]

    result = select_features(X, y, "paper", seed)
    assert ranks.sum() == 200
    assert result.change_points == cuts
    assert result.candidates["error"].tolist() == pytest.approx(errors)
    assert set(result.selected) == set(best)
    refitted = CategoricalNB().fit(X[:, best], y).predict_proba(X[:, best])
    np.testing.assert_allclose(result.model.predict_proba_many(X)[[0, 1]], refitted, atol=1e-9)


def test_continuous_columns_are_cut_at_their_quartiles_closed_on_the_right():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=301)
    X = np.column_stack([rng.normal(y), rng.poisson(3 + 4 * y), (rng.normal(y) - 1).clip(0)])
    ranking = select_features(X, y).ranking.set_index("feature")
    for j, x in enumerate(X.T):
        levels = np.unique(np.quantile(x, [0.25, 0.5, 0.75])).searchsorted(x)
        expected = stats.chi2_contingency(pd.crosstab(levels, y), correction=False)
        assert ranking.loc[j, ["chi2", "df"]].tolist() == pytest.approx(
            [expected.statistic, expected.dof]
        )


def test_the_default_beats_the_paper_on_few_rows():
    errors = np.zeros(2)
    for seed in range(10):
        X, y, _ = simulated(1100, 500, seed)
        models = (select_features(X[:100], y[:100], method).model for method in ("cv", "paper"))
        errors += [error(model, X[100:], y[100:]) for model in models]
    assert errors[0] < 0.6 * errors[1]


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        pd.DataFrame,
        lambda X: X.astype(object),
        lambda X: pd.DataFrame(X).to_dict("records"),
    ],
)
def test_every_form_of_a_table_gives_the_same_result(convert):
    X, y, _ = simulated(300, 80)
    X = (X - 1) * np.where(np.arange(80) % 2, 1, np.random.default_rng(0).random((300, 80)))
    X[::7, 3] = np.nan
    expected, found = select_features(X, y), select_features(convert(X), y)
    assert found.selected == expected.selected
    pd.testing.assert_frame_equal(found.candidates, expected.candidates, atol=1e-5)
    np.testing.assert_allclose(
        found.model.predict_proba_many(convert(X)), expected.model.predict_proba_many(X)
    )


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_mixed_columns_and_text(convert):
    X, y = mixed(1200)
    result = select_features(convert(X[:800]), y[:800], "fdr", **MARKS)
    assert {"colour", "size", "shop", "member", "note:wordaa"} <= set(result.selected)
    assert not any(name.startswith("noise") for name in result.selected[:40])
    model = from_bytes(result.model.to_bytes())
    assert set(model.selected) == set(result.selected)
    assert error(model, X[800:], y[800:]) < 0.1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame({"a": []}), [], "empty"),
        (np.zeros((9, 0)), [0, 1, 1] * 3, "empty"),
        (np.eye(9), [1] * 9, "only one class"),
        (np.eye(4), [0, 1] * 2, r"fewer rows \(4\) than folds \(5\)"),
        (np.eye(6), [0, 1, None] * 2, "label is missing"),
    ],
)
def test_a_table_with_too_little_says_so(X, y, message):
    with pytest.raises(InputError, match=message):
        select_features(X, y)


def test_nothing_is_chosen_from_constant_columns():
    result = select_features(np.ones((20, 3)), [0, 0, 0, 1] * 5)
    assert result.selected == []
    assert result.model.predict_proba_one({0: 1})[0] == pytest.approx(0.75)


def test_discoveries_equal_scipys():
    rng = np.random.default_rng(0)
    df = rng.integers(1, 6, 500)
    chi2 = rng.chisquare(df) * rng.choice([1, 6], 500)
    for rate in 0.01, 0.05, 0.6:
        expected = (stats.false_discovery_control(stats.chi2.sf(chi2, df)) <= rate).sum()
        assert discoveries(chi2, df, rate) == expected


def test_log_p_values_do_not_tie_at_zero():
    chi2 = np.array([10.0, 1300, 1500, 2000, 4000])
    np.testing.assert_allclose(log_p_values(chi2, np.full(5, 2)), -chi2 / 2)


def test_the_false_discovery_rate_holds():
    shares = []
    for seed in range(40):
        X, y, signal = simulated(300, 500, seed)
        shares.append(1 - np.isin(select_features(X, y, "fdr").selected, signal).mean())
    assert 0.01 < np.mean(shares) <= 0.06


@pytest.mark.parametrize("search", SEARCHES)
def test_the_other_searches_are_ruptures(search):
    ruptures = pytest.importorskip("ruptures")
    curve = -np.sort(-np.random.default_rng(0).chisquare(np.repeat([30, 1], [15, 65])))
    peer = getattr(ruptures, SEARCHES[search])(custom_cost=VarianceCost(), min_size=2, jump=1).fit(
        curve
    )
    peer.cost.signal = curve
    assert change_points(curve, search) == peer.predict(pen=np.log(80))[:-1]


@pytest.mark.parametrize("method", ["fdr", "binseg", "bottomup", "window"])
def test_every_way_to_cut_works_on_a_table_and_on_a_stream(method):
    X, y, signal = regime(np.random.default_rng(0), 3000, 300)
    model = StreamingNB(selection=method)
    model.learn_many(X, y)
    for selected in set(select_features(X, y, method).selected), set(model.selected):
        assert len(selected & signal) >= 35
        assert len(selected - signal) <= 30


@parametrize_with_checks([FeatureSelector()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_keeps_the_columns_names():
    X, y, _ = simulated(500, 100)
    X = pd.DataFrame(X).add_prefix("gene")
    pipeline = make_pipeline(FeatureSelector(), LogisticRegression()).set_output(transform="pandas")
    kept = pipeline.fit(X, y)[-1].feature_names_in_
    assert set(kept) == set(select_features(X, y).selected)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_the_select_command(cli, name):
    X, y = mixed(500)
    table = X.assign(label=y.mask(y.index == 7))
    table.to_csv(name, index=False) if name == "a.csv" else table.to_json(
        name, orient="records", lines=True
    )
    options = ["select", name, "--label", "label", "--text", "note", "--categorical", "shop"]
    found = json.loads(cli(*options, "--json", "--model", "m").stdout)
    assert found["selected"] == select_features(X.drop(7), y.drop(7), **MARKS).selected
    assert load("m").records == 499
    assert "chosen" in cli(*options).stdout
