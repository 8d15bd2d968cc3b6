import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing

from nbstream import StreamingNB


@pytest.mark.parametrize("window", [4000, 32])
def test_check_estimator(window):
    model = StreamingNB(window=window)
    assert len(list(checks.yield_checks(model))) > 20
    checks.check_estimator(model)


def test_the_small_window_does_reselect_within_rivers_200_rows():
    model = StreamingNB(window=32)
    for x, y in datasets.Phishing().take(200):
        model.learn_one(x, y)
    assert model.swaps


def test_a_pipeline_with_delayed_labels():
    model = compose.Discard("ip_in_url") | preprocessing.StandardScaler() | StreamingNB()
    score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy(), delay=50)
    assert score.get() > 0.85
    assert "ip_in_url" not in model["StreamingNB"].columns


def test_a_clone_keeps_the_options_and_forgets_the_records():
    model = StreamingNB(text=("a",), categorical="b", window=99)
    model.learn_one({"a": "hello"}, 1)
    clone = model.clone()
    assert (clone.text, clone.categorical, clone.window, clone.records) == (["a"], ["b"], 99, 0)
