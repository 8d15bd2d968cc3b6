"""The textbook model against scikit-learn, a book, and exact figures."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks
from sklearn import naive_bayes as sk
from streams import MARKS, loop, mixed, taught

from nbstream import InputError, NaiveBayes, from_bytes

SEEDS, ALPHAS = st.integers(0, 10**6), st.sampled_from([1.0, 0.3, 5.0])


def fitted(X, y, w=None, **options):
    model = NaiveBayes(**options)
    model.learn_many(X, y, w)
    return model


def assert_agrees(model, X, peer, peer_X):
    ours = model.predict_proba_many(X)[peer.classes_]
    np.testing.assert_allclose(ours, peer.predict_proba(peer_X), rtol=0, atol=1e-9)


def table(seed):
    rng = np.random.default_rng(seed)
    return rng, rng.integers(3, size=200), rng.uniform(0.5, 3, 200)


@given(SEEDS, ALPHAS)
def test_equals_categorical_nb(seed, alpha):
    rng, y, w = table(seed)
    X = (rng.integers(3, size=(200, 6)) + y[:, None] * rng.integers(2, size=6)) % 4
    X[:4] = np.arange(4)[:, None]
    model = fitted(X.astype(str), y, w, alpha=alpha)
    assert_agrees(model, X.astype(str), sk.CategoricalNB(alpha=alpha).fit(X, y, w), X)


@given(SEEDS, ALPHAS)
def test_equals_bernoulli_nb_even_on_a_pixel_that_never_varied(seed, alpha):
    rng, y, w = table(seed)
    X, asked = rng.random((200, 8)) < 0.2 + 0.2 * y[:, None], rng.random((50, 8)) < 0.5
    X[:, 0], X[:, 1] = False, True
    assert_agrees(
        fitted(X, y, w, alpha=alpha), asked, sk.BernoulliNB(alpha=alpha).fit(X, y, w), asked
    )


@given(SEEDS)
def test_records_that_list_only_the_pixels_that_are_on(seed):
    rng, y, _ = table(seed)
    X = rng.random((200, 8)) < 0.2 + 0.2 * y[:, None]
    rows = [dict.fromkeys(np.flatnonzero(row).tolist(), True) for row in X]
    assert_agrees(fitted(rows, y), rows, sk.BernoulliNB().fit(X, y), X)


@given(SEEDS)
def test_equals_gaussian_nb(seed):
    rng, y, w = table(seed)
    X = (rng.normal(size=(200, 4)) + y[:, None]) * [1, 0.01, 100, 1] + [0, 0, 0, 1e4]
    assert_agrees(fitted(X, y, w), X, sk.GaussianNB(var_smoothing=0).fit(X, y, w), X)


@given(SEEDS, ALPHAS)
def test_equals_multinomial_nb(seed, alpha):
    rng, y, w = table(seed)
    X = rng.poisson(rng.uniform(0.2, 2, (3, 20))[y])
    texts = [{"t": " ".join(f"w{j}" for j in np.repeat(range(20), row))} for row in X]
    model = fitted(texts, y, w, alpha=alpha, text=["t"])
    assert_agrees(model, texts, sk.MultinomialNB(alpha=alpha).fit(X, y, w), X)


@pytest.mark.parametrize(("alpha", "expected"), [(0, 0.8045), (1, 0.7678)])
def test_han_and_kambers_buys_computer(alpha, expected):
    columns = {
        "age": "yymsssmyysymms",
        "income": "hhhmlllmlmmmhm",
        "student": "nnnnyyynyyynyn",
        "credit": "fefffeefffeefe",
    }
    model = fitted(
        pd.DataFrame({k: list(v) for k, v in columns.items()}), list("nnyyynynyyyyyn"), alpha=alpha
    )
    asked = {"age": "y", "income": "m", "student": "y", "credit": "f"}
    assert model.predict_proba_one(asked)["y"] == pytest.approx(expected, abs=5e-5)


def test_mnist(data):
    X = pd.read_csv(data / "mnist.csv.gz", engine="pyarrow")
    y, X = X.pop("label"), X > 127
    right = fitted(X[:60_000], y[:60_000]).predict_many(X) == y
    assert (round(right[:60_000].mean(), 3), round(right[60_000:].mean(), 3)) == (0.836, 0.843)


def test_check_estimator():
    assert len(list(checks.yield_checks(NaiveBayes()))) > 20
    checks.check_estimator(NaiveBayes())


def test_rows_batches_and_a_reload_agree():
    X, y = mixed(400)
    model = NaiveBayes(**MARKS)
    first = model.predict_learn_many(X[:150], y[:150])
    rest = from_bytes(model.to_bytes()).predict_learn_many(X[150:], y[150:])
    np.testing.assert_allclose(
        pd.concat([first, rest]), loop(NaiveBayes(**MARKS), X, y), atol=1e-12
    )


@given(st.lists(st.integers(0, 300), max_size=3), st.booleans())
def test_merged_parts_equal_the_whole(cuts, by_class):
    X, y = mixed(300)
    X["mixed"] = ["none"] * 100 + list(range(200))
    order = y.sort_values().index if by_class else y.index
    merged = NaiveBayes(**MARKS)
    for part in np.split(np.array(order), sorted(cuts)):
        merged.merge(fitted(X.loc[part], y[part], **MARKS))
    whole = fitted(X, y, **MARKS)
    expected = whole.predict_proba_many(X)
    reloaded = from_bytes(merged.to_bytes())
    np.testing.assert_allclose(
        reloaded.predict_proba_many(X)[expected.columns], expected, atol=1e-12
    )
    assert (merged.records, merged.selected) == (300, whole.selected)


def test_models_that_read_columns_differently_do_not_merge():
    with pytest.raises(InputError, match="only one has 't' in text"):
        NaiveBayes(text=["t"]).merge(NaiveBayes())


def test_unlearning_is_as_if_never_learnt():
    X, y = mixed(200)
    model, wrong = fitted(X, y, **MARKS), {"colour": "new", "size": 9.0, "note": "new new worda"}
    expected = model.predict_proba_many(X)
    model.learn_one(wrong, "class1", w=2)
    model.unlearn_one(wrong, "class1", w=2)
    np.testing.assert_allclose(model.predict_proba_many(X), expected, atol=1e-12)


def test_the_shares_of_an_explanation_add_up_to_the_prediction():
    X, y = mixed(200)
    X["flag"] = X["member"].where(X["member"], None)
    model = fitted(X, y, **MARKS)
    for x in X[:20].to_dict("records"):
        explanation = model.explain_one(x)
        scores = np.exp(pd.DataFrame(explanation).sum(axis=1) + pd.Series(explanation.baseline))
        assert (scores / scores.sum()).to_dict() == pytest.approx(model.predict_proba_one(x))


def test_an_unseen_value_is_no_evidence():
    model = taught(NaiveBayes(), [({"c": "red"}, "a")] * 9 + [({"c": "blue"}, "b")])
    assert model.predict_proba_one({"c": "teal"})["a"] == pytest.approx(0.9)


def test_unknown_words_change_nothing():
    pairs = [({"t": "prize claim now"}, "spam")] * 99 + [({"t": "see you soon"}, "ham")]
    model = taught(NaiveBayes(text=["t"]), pairs)
    for text in "prize", "prize zebra quartz violin":
        assert model.predict_proba_one({"t": text})["spam"] == pytest.approx(0.997, abs=5e-4)


def test_alpha_zero_rules_classes_out_but_always_answers():
    model = taught(NaiveBayes(alpha=0), [({"c": "p", "d": "p"}, "a"), ({"c": "q", "d": "q"}, "b")])
    assert model.predict_proba_one({"c": "p"}) == {"a": 1, "b": 0}
    assert model.predict_proba_one({"c": "p", "d": "q"}) == pytest.approx({"a": 0.5, "b": 0.5})


@pytest.mark.parametrize("alpha", [-1, math.nan, "1"])
def test_a_bad_alpha_is_refused_by_name(alpha):
    with pytest.raises(InputError, match="alpha"):
        NaiveBayes(alpha=alpha)


def test_a_weight_of_two_is_the_record_twice():
    X, y = mixed(50)
    twice = fitted(pd.concat([X, X]), pd.concat([y, y]), **MARKS).predict_proba_many(X)
    np.testing.assert_allclose(fitted(X, y, 2, **MARKS).predict_proba_many(X), twice, atol=1e-12)


def test_a_class_that_never_had_a_column_uses_the_pooled_estimate():
    pairs = [({"v": 1, "c": "p"}, "a"), ({"v": 3, "c": "p"}, "a"), ({"c": "q"}, "a"), ({}, "b")]
    assert taught(NaiveBayes(), pairs).predict_proba_one({"v": 2, "c": "p"})["a"] == pytest.approx(
        0.75
    )
