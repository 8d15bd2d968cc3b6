import threading

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from streams import error

from nbstream import StreamingNB
from nbstream.io.synthetic import regime


@pytest.mark.parametrize("seed", range(3))
def test_the_subset_follows_the_signal(seed):
    rng, model = np.random.default_rng(seed), StreamingNB()
    for _ in range(3):
        X, y, signal = regime(rng, 3000, 1000)
        model.learn_many(X, y)
        selected = set(model.selected)
        assert len(selected & signal) >= 40
        assert len(selected - signal) <= 10


def test_many_weak_features_are_kept():
    rng, rows, columns = np.random.default_rng(0), 30_000, 300
    codes = (40 * rng.random((rows, columns)) ** 2).astype(int)
    score = rng.normal(0, 0.6, (columns, 40))[np.arange(columns), codes].sum(1)
    X, y = pd.DataFrame(codes.astype(str)), score + rng.logistic(size=rows) > score.mean()
    errors = [
        error(StreamingNB(selection=how).predict_learn_many(X, y), y) for how in ("pelt", None)
    ]
    assert errors[0] < errors[1] + 0.015


def test_selection_beats_none_on_a_drifting_stream():
    def mistakes(selection):
        rng, model = np.random.default_rng(5), StreamingNB(selection=selection)
        regimes = [regime(rng, 2500, 600) for _ in range(3)]
        return sum(error(model.predict_learn_many(X.to_pandas(), y), y) for X, y, _ in regimes)

    assert mistakes("pelt") < 0.85 * mistakes(None)


def test_a_swap_says_when_why_what_and_the_verdict():
    rng, model = np.random.default_rng(0), StreamingNB()
    model.learn_many(*regime(rng, 3000, 200)[:2])
    X, y, signal = regime(rng, 1000, 200)
    model.learn_many(X, y)
    later = [swap for swap in model.swaps if swap.record > 3000]
    assert next(swap for swap in later if swap.reason == "drift").record < 3200
    assert len(signal & {name for swap in later for name in swap.added}) >= 25
    for swap in model.swaps:
        assert swap.added_count + swap.removed_count > 0
        assert swap.cut in swap.log_loss
        assert swap.judged_on > 0


def test_the_history_of_swaps_is_bounded():
    rng, model = np.random.default_rng(0), StreamingNB(window=64)
    for _ in range(60):
        model.learn_many(*regime(rng, 300, 80)[:2])
    assert len(model.swaps) == 100
    assert model.swaps[-1].record > 17_000


def test_held_out_records_are_recent_and_never_feed_the_ranking():
    X, y, _ = regime(np.random.default_rng(0), 20_000, 50)
    model = StreamingNB(window=800)
    model.learn_many(X, y)
    state = model._engine.state
    rows = state.sample.live()
    held = rows["time"][state.sample.latest(100, state.sample_shares(), held_out=1)]
    assert 100 <= len(held) < 115  # A class with less than its share gets a few older rows.
    assert np.median(held) > 19_000
    ranked = rows["time"][~rows["held_out"]][-800:]
    best = model.ranking().iloc[0]
    table = pd.crosstab(X[best["feature"]].to_numpy()[ranked], y[ranked])
    assert best["chi2"] == pytest.approx(chi2_contingency(table).statistic)


def test_a_selected_feature_that_stops_appearing_is_gone_within_a_window():
    X, y, _ = regime(np.random.default_rng(0), 21_000, 60)
    X = X.to_pandas().assign(best=y > 0)
    model = StreamingNB(window=1000)
    model.learn_many(X[:20_000], y[:20_000])
    assert model.selected[0] == "best"
    model.learn_many(X[20_000:].drop(columns="best"), y[20_000:])
    assert "best" not in model.selected


def test_an_inactive_feature_is_counted_but_has_no_say():
    X, y, _ = regime(np.random.default_rng(0), 3000, 200)
    model = StreamingNB()
    model.learn_many(X, y)
    x, ranking = X[:1].to_pylist()[0], model.ranking()
    inactive = ranking[~ranking["active"]]
    assert len(inactive) > 100
    assert (inactive["df"] == 2).all()
    only_active = {name: x[name] for name in model.selected}
    assert model.predict_proba_one(x) == model.predict_proba_one(only_active)
    assert set(model.explain_one(x)) == set(model.selected)


def test_a_predicting_thread_sees_only_whole_states():
    rng = np.random.default_rng(0)
    parts = [regime(rng, 500, 80) for _ in range(4)]
    rows = [x for X, _, _ in parts for x in X.to_pylist()]
    labels = np.concatenate([y for _, y, _ in parts]).tolist()
    probe = rows[0]

    def learn(model, after_each):
        for x, y in zip(rows, labels, strict=True):
            model.learn_one(x, y)
            after_each()

    alone, whole_states = StreamingNB(window=64), {()}
    learn(alone, lambda: whole_states.add(tuple(alone.predict_proba_one(probe).values())))
    shared, seen = StreamingNB(window=64), set()
    learner = threading.Thread(target=learn, args=(shared, threading.Event().is_set))
    learner.start()
    while learner.is_alive():
        seen.add(tuple(shared.predict_proba_one(probe).values()))
        seen.add(tuple(shared.answer_many(pd.DataFrame([probe])).proba[0]))
    assert len(shared.swaps) > 10
    assert shared.records == len(rows)
    assert seen <= whole_states
