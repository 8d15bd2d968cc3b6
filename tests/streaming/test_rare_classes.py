import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from streams import mixed

from nbstream import InputError, NaiveBayes, StreamingNB, from_bytes, load


def rare(rows, share=0.005, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    chances = np.where((np.arange(40) < 5) & (y[:, None] == 1), 0.8, 0.3)
    return pd.DataFrame(rng.random((rows, 40)) < chances), y


def test_the_sample_keeps_enough_of_a_rare_class_and_weighs_it_fairly():
    model = StreamingNB()
    X, y = rare(120_000)
    proba = model.predict_learn_many(X, y)[1]
    state = model._engine.state
    places = state.sample.latest(500, state.sample_shares(), held_out=1)
    is_rare = state.sample.rows["label"][places] == model.classes.index(1)
    assert is_rare.sum() >= 50
    assert (
        np.average(is_rare, weights=state.sample.fair_weights(places, state.class_shares())) < 0.02
    )
    assert proba[20_000:].mean() == pytest.approx(y[20_000:].mean(), rel=0.15)
    assert metrics.roc_auc_score(y[20_000:], proba[20_000:]) > 0.92


@pytest.mark.parametrize("kind", [StreamingNB, NaiveBayes])
def test_costs_move_decisions_but_not_probabilities(kind):
    X, y = rare(20_000, share=0.02)
    plain, costly, balanced = (kind(costs=costs) for costs in (None, {1: 20}, "balanced"))
    answers = [model.answer_many(X, y) for model in (plain, costly, balanced)]
    np.testing.assert_array_equal(answers[0].proba, answers[2].proba)
    assert metrics.balanced_accuracy_score(y, answers[0].choices.clip(0)) < 0.7
    assert metrics.balanced_accuracy_score(y, answers[2].choices.clip(0)) > 0.83
    costly = from_bytes(costly.to_bytes())
    expected = (costly.predict_proba_many(X[:300])[1] > 1 / 21).astype(int).tolist()
    assert costly.predict_many(X[:300]).tolist() == expected
    assert [costly.predict_one(x) for x in X[:300].to_dict("records")] == expected


@pytest.mark.parametrize("costs", ["equal", {"a": -1}, [1, 2]])
def test_bad_costs_are_refused(costs):
    with pytest.raises(InputError, match="costs"):
        StreamingNB(costs=costs)


@pytest.mark.parametrize("options", [[], ["--cost", "class1=5"], ["--textbook", "--balanced"]])
def test_the_summary_equals_scikit_learns_metrics(cli, options):
    X, y = mixed(900)
    X[["size", "member"]].assign(label=y).to_csv("a.csv", index=False)
    done = cli(
        "run", "a.csv", "--label", "label", "--json", "--output", "p.csv", "--model", "m", *options
    )
    found, written, y = (
        json.loads(done.stdout),
        pd.read_csv("p.csv")[y.duplicated()],
        y[y.duplicated()],
    )
    assert isinstance(load("m"), NaiveBayes) == ("--textbook" in options)
    assert found["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y, written["prediction"])
    )
    for own in found["per_class"]:
        truth, said = y == own["label"], written["prediction"] == own["label"]
        assert own["precision"] == pytest.approx(metrics.precision_score(truth, said))
        assert own["recall"] == pytest.approx(metrics.recall_score(truth, said))
        assert own["auc"] == pytest.approx(
            metrics.roc_auc_score(truth, written[f"p_{own['label']}"]), abs=1e-3
        )


def test_a_cost_for_no_class_is_a_slip(cli):
    pd.DataFrame({"v": [1, 2], "label": ["a", "b"]}).to_csv("a.csv")
    assert "the classes are a, b" in cli("run", "a.csv", "--label", "label", "--cost", "A=2").stderr


def test_bank_with_balanced_decisions(cli, data):
    done = cli("run", data / "bank_full.csv.gz", "--label", "label", "--balanced", "--json")
    assert json.loads(done.stdout)["balanced_accuracy"] >= 0.85


def test_rare_clicks_cost_little_more_than_the_base_rate(cli, data):
    done = cli("run", data / "open_bandit.csv.gz", "--label", "label", "--json")
    y = pd.read_csv(data / "open_bandit.csv.gz")["label"]
    base_rate = ((y.cumsum() - y + 0.5) / (y.index + 1))[y.duplicated()]
    assert json.loads(done.stdout)["log_loss"] <= 1.02 * metrics.log_loss(
        y[y.duplicated()], base_rate
    )
