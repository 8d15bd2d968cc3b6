"""A model answers for the population that it has learnt, in whatever order the labels came."""

import json

import numpy as np
import pandas as pd
import pytest
from streams import MARKS, error, loop, mixed

import nbstream
from nbstream import StreamingNB


def clusters(rows, classes, seed=0):
    """Each class has its own range of two numbers, and its own favourite category."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    told = np.where(rng.random(rows) < 0.6, y, rng.integers(classes, size=rows))
    X = pd.DataFrame({"a": y + rng.normal(0, 0.7, rows), "b": y % 9 + rng.normal(0, 0.7, rows)})
    return X.assign(c=[f"c{c}" for c in told], d=rng.choice(list("pq"), rows)), pd.Series(y)


def saved_error(model, X, y):
    return error(nbstream.from_bytes(model.to_bytes()).predict_proba_many(X), y)


def in_order(X, y):
    order = np.argsort(y.to_numpy(), kind="stable")
    return X.iloc[order], y.iloc[order]


def taught(X, y, way="learn_many", **options):
    model = StreamingNB(**options)
    if way == "learn_one":
        for x, label in zip(X.to_dict("records"), y, strict=True):
            model.learn_one(x, label)
    else:
        getattr(model, way)(X, y)
    return model


def assert_as_good(found, shuffled):
    assert found <= max(1.3 * shuffled, shuffled + 0.005)


@pytest.mark.parametrize("way", ["learn_one", "learn_many", "predict_learn_many"])
@pytest.mark.parametrize(("classes", "rows"), [(2, 6000), (5, 1000), (77, 8000)])
def test_sorted_input_is_as_good_as_shuffled(way, classes, rows):
    train, test = clusters(rows, classes), clusters(3000, classes, seed=1)
    model = taught(*in_order(*train), way)
    assert_as_good(saved_error(model, *test), saved_error(taught(*train), *test))
    answers = pd.DataFrame(map(model.predict_proba_one, test[0].to_dict("records")))
    assert error(answers, test[1]) == pytest.approx(saved_error(model, *test), abs=0.001)


def test_a_long_sorted_file_keeps_its_first_class():
    train, test = clusters(1_200_000, 2), clusters(20_000, 2, seed=1)
    model = taught(*in_order(*train))
    assert model.predict_proba_many(test[0])[0].mean() == pytest.approx(0.5, abs=0.03)
    assert_as_good(saved_error(model, *test), saved_error(taught(*train), *test))


def test_a_run_of_one_class_is_no_drift_and_silences_no_feature():
    X, y = mixed(12_000, classes=2)
    X["only_first"] = np.where(y == "class0", "here", None)
    model = taught(*in_order(X, y), **MARKS)
    assert {"only_first", "colour", "shop"} <= set(model.selected)
    assert [swap for swap in model.swaps if swap.reason == "drift"] == []


def test_a_pair_is_found_in_sorted_input():
    X = pd.DataFrame(np.random.default_rng(0).random((4000, 10)) < 0.5).add_prefix("bit")
    y = X["bit3"] ^ X["bit7"]
    assert saved_error(taught(*in_order(X, y)), X, y) == 0


@pytest.mark.parametrize("way", ["learn_many", "predict_learn_many"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_threshold_keeps_its_promise_after_sorted_input(way, step):
    (X, y), (asked, truth) = in_order(*clusters(6000, 2)), clusters(20_000, 2, seed=1)
    model = taught(X[::step], y[::step], way)
    is_flagged = model.predict_proba_many(asked)[1] > model.threshold(1, 0.02)
    assert 0.005 < is_flagged[truth == 0].mean() < 0.035


def test_labels_in_lumps_grouped_by_class():
    (X, y), model, answers = clusters(8000, 3), StreamingNB(), []
    for start in range(0, len(y), 500):
        lump = X[start : start + 500], y[start : start + 500]
        answers += map(model.predict_proba_one, lump[0].to_dict("records"))
        model.learn_many(*in_order(*lump))
    prompt = error(loop(StreamingNB(), X, y)[2000:], y[2000:])
    assert error(pd.DataFrame(answers[2000:]), y[2000:]) < 1.15 * prompt


@pytest.mark.parametrize("past", [3000, 400_000])
def test_a_lasting_flip_is_followed_however_long_the_past(past):
    model, test = taught(*clusters(past, 2)), clusters(3000, 2, seed=1)
    before = saved_error(model, *test)
    for seed in range(2, 12):
        X, y = clusters(1000, 2, seed)
        model.learn_many(X, 1 - y)
    assert saved_error(model, test[0], 1 - test[1]) < 1.15 * before


def test_labels_that_flip_again_and_again():
    model = taught(*clusters(3000, 2))
    for turn in range(80):
        X, y = clusters(600, 2, seed=turn + 2)
        model.learn_many(X, y if turn % 2 else 1 - y)
    assert saved_error(model, *clusters(3000, 2, seed=1)) < 0.15


@pytest.mark.parametrize("flips", [25, 100, 500])
def test_a_burst_of_bad_labels_is_survived(flips):
    model, test = taught(*clusters(15_000, 2)), clusters(3000, 2, seed=1)
    before, (X, y) = saved_error(model, *test), clusters(flips, 2, seed=2)
    model.predict_learn_many(X, 1 - y)
    if flips > 100:  # That many pass for a change, which the next good labels undo.
        model.learn_many(*clusters(1000, 2, seed=3))
    assert saved_error(model, *test) < 1.15 * before


def test_run_says_when_order_flatters_its_error(cli, tmp_path):
    (X, y), test = clusters(4000, 2), clusters(5000, 2, seed=1)
    X.assign(label=y).to_csv("mixed.csv", index=False)
    X.assign(label=y).sort_values("label").to_csv("sorted.csv", index=False)
    run = "run", "sorted.csv", "--label", "label"
    found = json.loads(cli(*run, "--json", "--model", "m", "--report", "r.html").stdout)
    assert found["flattered_by_order"]
    assert found["error"] < 0.02
    really = saved_error(nbstream.load("m"), *test)
    assert found["estimated_error"] == pytest.approx(really, abs=0.02)
    for text in cli(*run).stdout, (tmp_path / "r.html").read_text():
        assert "order of the labels flatters" in text
        assert f"expect about {found['estimated_error']:.2%}" in text
    assert f"expect about {found['estimated_error']:.2%}" in cli("inspect", "m").stdout
    assert "flatters" not in cli("run", "mixed.csv", "--label", "label").stdout


def public(data, name):
    X = pd.read_csv(data / f"{name}.csv.gz").sample(frac=1, random_state=0)
    return X, X.pop("label")


@pytest.mark.parametrize(("name", "text"), [("adult", None), ("sms_spam", ["text"])])
def test_public_data_sorted(data, name, text):
    X, y = public(data, name)
    cut = len(y) * 7 // 10
    models = taught(*in_order(X[:cut], y[:cut]), text=text), taught(X[:cut], y[:cut], text=text)
    assert_as_good(*(saved_error(model, X[cut:], y[cut:]) for model in models))


def test_a_few_positives_last(data):
    X, y = public(data, "bank_full")
    X, y, test = X[:30_000], y[:30_000], (X[30_000:], y[30_000:])
    is_rare = y == y.value_counts().idxmin()
    order = np.concatenate([np.flatnonzero(~is_rare), np.flatnonzero(is_rare)[:200]])
    assert saved_error(taught(X.iloc[order], y.iloc[order]), *test) < 0.125


def test_adult_after_a_hundred_flipped_labels(data):
    X, y = public(data, "adult")
    model, (first, second) = taught(X[:15_000], y[:15_000]), y.unique()
    model.learn_many(X[15_000:15_100], y[15_000:15_100].map({first: second, second: first}))
    assert saved_error(model, X[20_000:], y[20_000:]) <= 0.17


def test_adult_after_a_lasting_flip(data):
    X, y = public(data, "adult")
    model, (first, second) = taught(X[:15_000], y[:15_000]), y.unique()
    flipped = y.map({first: second, second: first})
    model.learn_many(X[15_000:25_000], flipped[15_000:25_000])
    assert saved_error(model, X[25_000:], flipped[25_000:]) <= 0.16
