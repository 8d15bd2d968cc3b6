"""What records, labels and weights mean, and which are refused."""

import datetime
import decimal
import math

import numpy as np
import pandas as pd
import pytest
from streams import MARKS, error, mixed, saved, taught

from nbstream import InputError, NaiveBayes, StreamingNB, load

COLOURS = [({"c": "red"}, "a")] * 9 + [({"c": "blue"}, "b")]


@pytest.fixture(params=[StreamingNB, NaiveBayes])
def kind(request):
    return request.param


@pytest.fixture
def model(kind):
    model = kind(**MARKS)
    model.learn_many(*mixed(300))
    return model


def test_an_untaught_model_has_no_answer(kind):
    assert kind().predict_proba_one({"a": 1}) == {}
    assert kind().predict_one({"a": 1}) is None
    assert kind().predict_many(pd.DataFrame({"a": [1]})).tolist() == [None]


def test_an_unseen_value_is_no_evidence():
    model = taught(StreamingNB(), COLOURS, times=20)
    assert model.predict_proba_one({"c": "teal"}) == model.predict_proba_one({})
    assert model.predict_proba_one({"c": "teal"})["a"] == pytest.approx(0.9, abs=0.01)


def test_a_third_class_may_arrive_late(kind):
    model = taught(kind(), COLOURS, times=100)
    taught(model, [*COLOURS, ({"c": "green"}, "c")], times=10)
    assert [model.predict_one({"c": c}) for c in ("red", "blue", "green")] == ["a", "b", "c"]


@pytest.mark.parametrize("gap", [None, math.nan, np.float32("nan"), pd.NA, pd.NaT, ""])
def test_a_gap_is_an_absent_key(kind, gap, tmp_path):
    with_gap = taught(kind(), [({"v": 1.0}, "a"), ({"v": gap, "c": "x"}, "b")], 30)
    without = taught(kind(), [({"v": 1.0}, "a"), ({"c": "x"}, "b")], 30)
    assert saved(with_gap, tmp_path) == saved(without, tmp_path)
    assert without.predict_proba_one({"v": gap}) == without.predict_proba_one({})


@pytest.mark.parametrize("value", [object(), 1j, [object()]])
def test_a_refused_record_names_the_feature_and_changes_nothing(model, tmp_path, value):
    before, x = saved(model, tmp_path), {"new": "fine", "odd": value}
    with pytest.raises(InputError, match="feature 'odd'"):
        model.learn_one(x, "new class")
    for batch in [{"new": "fine"}, x], pd.DataFrame([{"new": "fine"}, x]):
        with pytest.raises(InputError, match="feature 'odd'"):
            model.learn_many(batch, ["new class", "class0"])
    assert saved(model, tmp_path) == before


@pytest.mark.parametrize("label", [None, math.nan, pd.NA, ["a"]])
def test_a_missing_label_is_refused(model, tmp_path, label):
    before = saved(model, tmp_path)
    with pytest.raises(InputError, match="label"):
        model.learn_one({"colour": "new"}, label)
    with pytest.raises(InputError, match="label"):
        model.learn_many([{"colour": "new"}] * 2, ["class0", label])
    assert saved(model, tmp_path) == before


@pytest.mark.parametrize("labels", [[0, 1], [True, False], ["0", "1"], [0.5, 2.0], [1, "1"]])
def test_labels_keep_their_type(kind, labels, tmp_path):
    model = kind()
    model.learn_many(pd.DataFrame({"v": ["p", "q"]}), pd.Series(labels))
    model.learn_one({"v": "p"}, labels[0])
    model.save(tmp_path / "m")
    for each in model, load(tmp_path / "m"):
        assert list(map(repr, each.predict_proba_one({}))) == list(map(repr, labels))
        assert each.predict_proba_many([{}]).columns.tolist() == sorted(labels, key=str)


def test_predicting_changes_nothing(model, tmp_path):
    before = saved(model, tmp_path)
    for i in range(2000):
        model.predict_proba_one({f"key{i}": i, "colour": f"new{i}", "note": f"new{i}", "size": i})
    frame = pd.DataFrame({"other": ["x"], "size": [1e9]})
    model.predict_proba_many(frame)
    assert frame.columns.tolist() == ["other", "size"]
    assert saved(model, tmp_path) == before


@pytest.mark.parametrize("first", ["a", "b"])
def test_a_tie_goes_to_the_class_taught_first(kind, first):
    model = kind()
    model.learn_many([{}] * 2, [first, "ab".replace(first, "")])
    model.unlearn_one({}, "a", w=2)
    model.unlearn_one({}, "b", w=2)
    assert model.predict_proba_one({}) == {"a": 0.5, "b": 0.5}
    assert model.predict_one({}) == model.predict_many([{}])[0] == first


def test_a_weight_of_two_counts_twice_and_zero_not_at_all(tmp_path):
    rows, labels = [{"c": c} for c in "xyxyx"], list("abbab")
    double, twice = StreamingNB(selection=None), StreamingNB(selection=None)
    double.learn_many(rows, labels, w=2)
    twice.learn_many(rows * 2, labels * 2)
    pd.testing.assert_frame_equal(double.ranking(), twice.ranking())
    lasting = [m._engine.state.learnt().tables.counts[..., 0] for m in (double, twice)]
    np.testing.assert_allclose(*lasting, rtol=1e-4)
    before = saved(double, tmp_path)
    double.learn_one({"new": 1}, "c", w=0)
    double.learn_many([{"new": 1}], ["c"], w=[0])
    assert saved(double, tmp_path) == before


@pytest.mark.parametrize("w", [-1, math.nan, math.inf, "heavy"])
def test_a_bad_weight_is_refused_by_name(model, w):
    with pytest.raises(InputError, match=r"\bw\b"):
        model.learn_one({}, "class0", w=w)
    with pytest.raises(InputError, match=r"\bw\b"):
        model.learn_many([{}], ["class0"], w=[w])


@pytest.mark.parametrize(
    "option", [{"window": 0}, {"selection": "best"}, {"max_values": -1}, {"seed": "x"}]
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(InputError, match=next(iter(option))):
        StreamingNB(**option)


def test_a_string_among_numbers_is_a_category_of_that_column(kind):
    pairs = [({"v": 1}, "low"), ({"v": 9}, "high"), ({"v": "n/a"}, "unknown")]
    model = taught(kind(), pairs, 50)
    assert [model.predict_one(x) for x, _ in pairs] == ["low", "high", "unknown"]
    assert model.selected == ["v"]


@pytest.mark.parametrize(
    ("plain", "other"),
    [(7, np.int8(7)), (7, decimal.Decimal(7)), (True, np.True_), ("a", np.str_("a"))],
)
def test_equal_values_of_other_types_agree(kind, plain, other):
    model = taught(kind(), [({"v": plain}, "a"), ({"v": 0}, "b")], 30)
    assert model.predict_proba_one({"v": other}) == model.predict_proba_one({"v": plain})
    assert model.predict_one({"v": other}) == "a"


def test_marked_ids_agree_as_ints_floats_and_strings():
    model = taught(StreamingNB(categorical=["id"]), [({"id": 7}, "a"), ({"id": 8}, "b")], 5)
    answers = [model.predict_proba_one({"id": value}) for value in (7, 7.0, "7", np.int64(7))]
    assert answers == [answers[0]] * 4
    assert answers[0]["a"] > 0.8


def test_names_keep_their_type(kind):
    model = taught(kind(), [({1: "x", "1": "y", ("a", 2): datetime.timedelta(1)}, "a")])
    assert set(model.selected) == {1, "1", ("a", 2)}


def test_unlearning_takes_a_wrong_label_back(kind):
    model = kind(text=["t"])
    taught(model, [({"t": "lunch today"}, "ham"), ({"t": "win cash"}, "spam")], 20)
    model.learn_one({"t": "invoice"}, "spam")
    assert model.predict_one({"t": "invoice"}) == "spam"
    for _ in range(3):
        model.unlearn_one({"t": "invoice"}, "spam")
    assert model.explain_one({"t": "invoice"}) == {}
    model.learn_one({"t": "invoice"}, "ham")
    assert model.predict_one({"t": "invoice"}) == "ham"
    assert model._engine.state.tables.counts.min() >= 0


@pytest.mark.parametrize("past", [5000, 100_000])
def test_recovers_from_flipped_labels_in_a_few_hundred_rows(past):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=past + 600)
    X = pd.DataFrame((rng.random((len(y), 5)) < 0.85) == y[:, None])
    y[past:] ^= 1
    proba = StreamingNB().predict_learn_many(X, y)
    assert error(proba[past + 300 :], y[past + 300 :]) < 0.08


def test_copies_of_a_feature_are_not_fresh_evidence():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    bit = np.where(rng.random(3000) < 0.6, y, 1 - y)
    X = pd.DataFrame({f"copy{j}": bit > 0 for j in range(200)})
    proba = StreamingNB().predict_learn_many(X, y)[[0, 1]].to_numpy()[np.arange(3000), bit]
    assert np.percentile(proba[1000:], [5, 95]) == pytest.approx([0.6, 0.6], abs=0.1)


def test_the_shares_of_an_explanation_add_up_to_the_prediction(model):
    for x in mixed(20, seed=1)[0].to_dict("records"):
        explanation = model.explain_one(x)
        scores = pd.DataFrame(explanation).sum(axis=1) + pd.Series(explanation.baseline)
        proba = np.exp(scores) / np.exp(scores).sum()
        assert proba.to_dict() == pytest.approx(model.predict_proba_one(x), abs=1e-5)
        assert set(explanation) <= set(model.selected)
