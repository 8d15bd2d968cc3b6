"""Slips that would otherwise give a wrong answer in silence."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streams import mixed

from nbstream import InputError, NaiveBayes, StreamingNB, load, select_features

X, Y = mixed(200)


@pytest.fixture(params=[StreamingNB, NaiveBayes])
def kind(request):
    return request.param


def test_a_table_with_none_of_the_columns_is_refused(kind):
    model = kind()
    model.learn_many(X, Y)
    for other in X.values, X.add_prefix("x_"):
        with pytest.raises(InputError, match="none of the model's columns"):
            model.predict_many(other)
    assert len(model.predict_many(X[["noise0"]])) == len(model.predict_many([{"new": 1}] * 200))


def test_a_misspelt_column_is_named(kind):
    model = kind(text=["nte"])
    with pytest.raises(InputError, match="'nte'; did you mean 'note'"):
        model.learn_many(X, Y)
    assert not model.classes
    with pytest.warns(UserWarning, match="did you mean 'note'"):
        model.learn_one({"note": "hello"}, "a")
    kind(text=["noise7", "absent"]).learn_many(X, Y)


def test_a_misspelt_cost_is_named(kind):
    model = kind(costs={"Yes": 10})
    with pytest.warns(UserWarning, match="'Yes', which is no class; did you mean 'yes'"):
        model.learn_many([{}, {}], ["no", "yes"])
    with pytest.raises(InputError, match="did you mean 'no'"):
        model.costs = {"NO": 2}


def test_labels_in_another_order_than_their_rows_are_refused(kind):
    shuffled = X.sample(frac=1, random_state=0)
    for learn in kind().learn_many, kind().predict_learn_many, select_features:
        with pytest.raises(InputError, match="different orders"):
            learn(shuffled, Y)
    kind().learn_many(X[100:], Y[100:].reset_index(drop=True))


def test_probabilities_have_their_classes_sorted(kind):
    model, rows = kind(), [{"v": "p"}, {"v": "q"}] * 20
    assert model.predict_learn_many(rows, [1, 0] * 20).columns.tolist() == [0, 1]
    assert model.predict_proba_many(rows).values[0, 1] > 0.8
    assert model.classes == [1, 0]


def test_a_value_in_another_case_is_named(cli):
    Path("a.csv").write_text("plan,y\n" + "basic plan,a\npro plan,b\n" * 20)
    Path("b.csv").write_text("plan\npro plan\nBasic Plan\n")
    cli("run", "a.csv", "--label", "y", "--model", "m")
    message = cli("predict", "m", "b.csv").stderr
    assert all(part in message for part in ("'Basic Plan'", "'basic plan'", "--fold-case"))
    folded = pd.read_csv(io.StringIO(cli("predict", "m", "b.csv", "--fold-case").stdout))
    assert folded["p_a"][1] > 0.9
    with pytest.warns(UserWarning, match="'Basic Plan' in 'plan' was never learnt"):
        load("m").predict_many(pd.read_csv("b.csv"))
    Path("b.csv").write_text("plan,y\nBasic Plan,a\n")
    assert "two categories" in cli("run", "b.csv", "--label", "y", "--model", "m").stderr


@pytest.mark.parametrize("marker", ["NA", "?"])
def test_a_label_that_may_mean_missing_must_be_settled(cli, marker):
    Path("a.csv").write_text(f"v,y\np,a\nq,b\n{marker},{marker}\n")
    assert f"line 4: the label {marker!r}" in cli("run", "a.csv", "--label", "y").stderr
    for missing, classes in (marker, ["a", "b"]), ("", ["a", "b", marker]):
        for options in ["--missing", missing], []:  # The model remembers.
            done = cli("run", "a.csv", "--label", "y", "--json", "--model", len(classes), *options)
            assert json.loads(done.stdout)["classes"] == classes


def test_a_model_remembers_its_label_and_what_it_ignores(cli):
    X.assign(y=Y, leak=Y, other=np.arange(200) % 2).to_csv("a.csv", index=False)
    run = "run", "a.csv", "--model", "m", "--label"
    cli(*run, "y", "--ignore", "leak")
    assert cli(*run, "y").returncode == 0
    model = load("m")
    model.learn_one({"leak": "class0"}, "class0")
    assert "leak" not in {*model.columns, *model.ranking()["feature"]}
    assert "was trained with --label y" in cli(*run, "other").stderr
    assert "not trained with --ignore size" in cli(*run, "y", "--ignore", "size").stderr
    X.assign(y=Y, later=Y).to_csv("a.csv", index=False)
    cli(*run, "y", "--ignore", "later")
    assert (load("m").ignore, load("m").records) == (["leak", "later"], 600)
    assert Path("m").stat().st_mode & 0o777 == 0o600
