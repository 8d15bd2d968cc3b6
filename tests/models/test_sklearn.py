import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from streams import MARKS, mixed

from nbstream import NBClassifier, StreamingNB

X, Y = mixed(600)


def test_check_estimator():
    results = check_estimator(NBClassifier(), on_fail=None, on_skip=None)
    assert [
        (own["check_name"], own["exception"]) for own in results if own["status"] == "failed"
    ] == []
    assert sum(own["status"] == "passed" for own in results) > 50


def test_frames_with_strings_and_text_in_searches_and_pipelines():
    search = GridSearchCV(NBClassifier(), {"text": [None, ["note"]]}, scoring="neg_log_loss", cv=2)
    assert search.fit(X, Y).score(X, Y) > -0.4
    pipeline = make_pipeline(CountVectorizer(), NBClassifier())
    assert cross_val_score(pipeline, X["note"].fillna(""), Y, cv=2).min() > 0.6


@pytest.mark.parametrize("form", [lambda X: X, lambda X: X.to_dict("records")])
def test_fit_does_not_depend_on_the_order_of_the_rows(form):
    order = Y.sort_values().index
    tables = (X, Y), (X.loc[order], Y[order])
    found = [
        NBClassifier(**MARKS).fit(form(X), y).predict_proba(form(tables[0][0])) for X, y in tables
    ]
    np.testing.assert_array_equal(*found)


def test_partial_fit_is_learn_many():
    wrapper = NBClassifier(**MARKS).partial_fit(X[:1], Y[:1], classes=["class1", "never"])
    wrapper.partial_fit(X[1:], Y[1:])
    model = StreamingNB(**MARKS, seed=wrapper.model_.seed)
    model.learn_many(X, Y)
    assert wrapper.classes_.tolist() == ["class0", "class1", "class2", "never"]
    np.testing.assert_array_equal(wrapper.predict_proba(X)[:, :3], model.predict_proba_many(X))


def test_fit_reads_numbers_as_categories_only_where_that_pays():
    rng = np.random.default_rng(0)
    tariff, age = rng.integers(60, size=(2, 4000))
    y = rng.random(4000) < 0.1 + 0.5 * (tariff % 2) + age / 200
    model = NBClassifier().fit(np.column_stack([tariff, age]), y).model_
    assert model.column_roles == {0: "code", 1: "number"}
