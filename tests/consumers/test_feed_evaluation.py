import json

import msgspec
import numpy as np
import pytest
from feed_simulator import Ranker, World, play
from typer.testing import CliRunner

from nbstream import InputError
from nbstream_feed import cli
from nbstream_feed.evaluation import evaluate
from nbstream_feed.messages import Click

SMALL = {"users": 5, "items": 6, "candidates": 6, "slots": 2, "new_item_every": 1e9}


@pytest.fixture(scope="module")
def model():
    ranker = Ranker()
    play(World(**SMALL), ranker, 1000)
    return ranker.model


def logs(requests, explore):
    """Of a ranker that knows nothing."""
    return play(World(**SMALL), Ranker(explore=explore, learns=False), requests)


def true_click_rate(model, requests):
    return np.mean(play(World(**SMALL), Ranker(model, 0, learns=False), requests).expected) / 2


def test_the_estimate_is_of_the_model_and_not_of_the_logs(model, tmp_path):
    log, arguments = logs(6000, explore=0.5), ["evaluate", str(tmp_path / "m")]
    model.save(tmp_path / "m")
    for name in "requests", "impressions", "clicks":
        messages = getattr(log, name)
        (tmp_path / name).write_bytes(msgspec.json.Encoder().encode_lines(messages + messages[:99]))
        arguments += [f"--{name}", str(tmp_path / name)]
    found = json.loads(CliRunner().invoke(cli.app, arguments, catch_exceptions=False).stdout)
    truth = true_click_rate(model, 6000)
    assert found["logged_click_rate"] < found["low"] < truth < found["high"] < 1.3 * truth
    assert found["impressions"] == 12_000


@pytest.mark.slow
def test_the_interval_holds_the_truth_19_times_in_20(model):
    """The same 1,000 requests each time, with other shuffles and clicks."""
    world, rng, found = World(**SMALL), np.random.default_rng(0), []
    rates = [world.next_request(now)[1] for now in range(1000)]
    for seed in range(100):
        log = play(World(**SMALL), Ranker(learns=False, seed=seed), 1000)
        clicks = [
            Click(shown.id)
            for shown in log.impressions
            if rng.random() * shown.position
            < rates[shown.request][log.requests[shown.request].items.index(shown.item)]
        ]
        found.append(evaluate(model, log.requests, log.impressions, clicks))
    truth = true_click_rate(model, 1000)
    assert sum(each.low < truth < each.high for each in found) >= 92
    assert np.mean([each.click_rate for each in found]) == pytest.approx(truth, rel=0.1)


def test_logs_that_cannot_judge_a_model_are_refused(model):
    log = logs(500, explore=0)
    with pytest.raises(InputError, match="no exploration"):
        evaluate(model, log.requests, log.impressions, log.clicks)
    with pytest.raises(InputError, match="1 requests are not in the log"):
        evaluate(model, log.requests[1:], log.impressions, log.clicks)
    log.impressions[3].propensity = None
    with pytest.raises(InputError, match="'3' needs"):
        evaluate(model, log.requests, log.impressions, log.clicks)
