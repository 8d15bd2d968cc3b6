"""Streams whose neighbouring records are alike, predicted with and without their latest labels."""

import numpy as np
import pandas as pd
import pytest
from streams import error, loop

from nbstream import StreamingNB, from_bytes


def visits(rows, seed=0):
    """Users come in runs. A user's mood decides most labels, but is new on each visit."""
    rng = np.random.default_rng(seed)
    visit = (rng.random(rows) < 0.04).cumsum()
    user, mood = rng.integers(12, size=visit[-1] + 1), rng.normal(0, 3, visit[-1] + 1)
    offer = rng.integers(4, size=rows)
    y = mood[visit] + 1.5 * (offer - 1.5) + rng.logistic(size=rows) > 0
    return pd.DataFrame({"user": user[visit], "offer": offer}).astype(str), pd.Series(y)


X, Y = visits(12_000)


def late(model, delay):
    turns = np.column_stack([X.index, X.index - delay]).ravel()
    is_learnt = np.tile([False, True], len(X))[turns >= 0]
    turns = turns[turns >= 0]
    return model.predict_learn_many(X.iloc[turns], Y.iloc[turns], is_learnt)[~is_learnt]


def log_loss(proba):
    return -np.log(np.where(Y, proba[True], proba[False])[4000:]).mean()


def test_late_predictions_do_not_lean_on_what_only_prompt_labels_show():
    by_offer = Y.groupby(X["offer"]).transform("mean")
    best = log_loss({True: by_offer, False: 1 - by_offer})
    assert log_loss(late(StreamingNB(), 200)) < 1.15 * best


def test_prompt_predictions_still_use_the_latest_labels():
    assert error(StreamingNB().predict_learn_many(X, Y), Y) < 0.25


def test_late_predictions_change_nothing():
    delayed, prompt = StreamingNB(), StreamingNB()
    late(delayed, 200)
    prompt.learn_many(X[:-200], Y[:-200])
    assert delayed.to_bytes() == prompt.to_bytes()


def test_dicts_batches_and_a_saved_model_agree():
    model = StreamingNB()
    model.learn_many(X[:3000], Y[:3000])
    copy = from_bytes(model.to_bytes())
    rest = X[3000:5000], Y[3000:5000]
    np.testing.assert_allclose(loop(copy, *rest), model.predict_learn_many(*rest), atol=1e-6)


@pytest.mark.parametrize("user", [X["user"][2999], "0", "5", "new"])
def test_explanations_and_candidates_use_the_same_weights_as_the_prediction(user):
    model, offers = StreamingNB(), [{"offer": offer} for offer in "0123"]
    model.learn_many(X[:3000], Y[:3000])
    ranked = model.answer_candidates({"user": user}, offers).proba
    for offer, proba in zip(offers, ranked, strict=True):
        x = offer | {"user": user}
        why = model.explain_one(x)
        scores = np.exp(
            [base + sum(own[y] for own in why.values()) for y, base in why.baseline.items()]
        )
        assert list(model.predict_proba_one(x).values()) == pytest.approx(proba, abs=1e-6)
        assert scores / scores.sum() == pytest.approx(proba, abs=1e-5)


def test_only_the_first_answer_after_a_prompt_label_leans_on_it():
    model, rows = StreamingNB(), [{"user": X["user"][2999], "offer": offer} for offer in "0123"]
    model.predict_learn_many(X[:3000], Y[:3000])
    stored, for_population = model.to_bytes(), model.answer_many(rows).proba
    first = [model.predict_proba_one(x) for x in rows]
    answers = pd.DataFrame(first).to_numpy()
    assert abs(answers[0] - for_population[0]).max() > 0.05
    np.testing.assert_allclose(answers[1:], for_population[1:])
    for at in range(20_000):
        model.predict_proba_one({"user": f"stranger {at}"})
    assert [model.predict_proba_one(x) for x in rows] == first
    assert model.to_bytes() == stored


def test_slightly_late_answers_gain_from_the_latest_labels():
    model = StreamingNB()
    soon = log_loss(late(model, 2))
    assert soon < 0.9 * log_loss(late(StreamingNB(), 200))
    why = model.explain_one(x := X.iloc[-1].to_dict())
    scores = np.exp(
        [base + sum(own[y] for own in why.values()) for y, base in why.baseline.items()]
    )
    assert scores / scores.sum() == pytest.approx(
        list(model.predict_proba_one(x).values()), abs=1e-5
    )
