"""Failures that a deployment must survive. Tests run them small, and benchmarks large."""

import random
import signal
import time

import numpy as np
import pytest
from broker import free_port
from deployment import Deployment, metric, status, until

from nbstream import NaiveBayes, StreamingNB


def stream(count):
    """A record's `serial` is its own, so its counts show how often it was learnt."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=count).tolist()
    levels = (
        rng.integers(5, size=(count, 6)) + np.array(labels)[:, None] * [0, 0, 0, 1, 1, 2]
    ).tolist()
    rows = [
        {"serial": f"s{i}", **{f"c{j}": f"v{v}" for j, v in enumerate(row)}}
        for i, row in enumerate(levels)
    ]
    return rows, labels


def events(rows, labels, span):
    return [
        {"id": i, "features": rows[i], **({"label": labels[i]} if labels else {})}
        for i in range(len(rows))[span]
    ]


def assert_learnt_once(model, rows, labels):
    expected = NaiveBayes()
    expected.learn_many(rows, labels)
    serials = [{"serial": x["serial"]} for x in rows]
    assert model.records == len(rows)
    np.testing.assert_allclose(
        model.predict_proba_many(serials)[[0, 1]], expected.predict_proba_many(serials)[[0, 1]]
    )


def assert_same_model(model, expected, rows):
    assert (model.records, model.classes) == (expected.records, expected.classes)
    np.testing.assert_array_equal(model.predict_proba_many(rows), expected.predict_proba_many(rows))


def _kill_repeatedly(deployment, command, feed, steps, kills):
    """Each learner is killed at a random moment while messages flow. Returns the last learner."""
    chance, step = random.Random(0), 0
    for _ in range(kills):
        learner = deployment.start(*command)
        until(lambda: "learning from" in deployment.log(learner))  # noqa: B023
        fatal = chance.randrange(steps // kills)
        for at in range(steps // kills):
            feed(step)
            step += 1
            time.sleep(chance.uniform(0, 0.06))
            if at == fatal:
                learner.kill()
    return deployment.start(*command)


def killed_with_late_labels(broker, client, records, kills):
    rows, labels = stream(records)
    steps = 20 * kills
    size = records // steps
    with Deployment(broker.address, client) as deployment:
        settings = deployment.settings

        def put_labels(span):
            deployment.put(settings.labels, [{"id": i, "label": labels[i]} for i in span])

        def feed(step):
            deployment.put(
                settings.events, events(rows, None, slice(step * size, (step + 1) * size))
            )
            put_labels(range(max(0, step - 7) * size, max(0, step - 6) * size))

        _kill_repeatedly(deployment, ["run", "--textbook"], feed, steps, kills)
        put_labels(range((steps - 7) * size, records))
        assert_learnt_once(deployment.model_after(2 * records), rows, labels)
        until(lambda: deployment.predicted_ids() == set(range(records)))


def killed_with_inline_labels(broker, client, records, kills):
    rows, labels = stream(records)
    steps = 20 * kills
    size, unbroken = records // steps, StreamingNB()
    unbroken.learn_many(rows, labels)
    with Deployment(broker.address, client, partitions=1) as deployment:

        def feed(step):
            span = slice(step * size, (step + 1) * size)
            deployment.put(deployment.settings.events, events(rows, labels, span))

        _kill_repeatedly(deployment, ["learn"], feed, steps, kills)
        assert deployment.model_after(records).to_bytes() == unbroken.to_bytes()


def paused_and_replaced(broker, client, records):
    rows, labels = stream(records)
    third, ports = records // 3, [free_port(), free_port()]
    with Deployment(broker.address, client) as deployment:
        topic = deployment.settings.events
        zombie = deployment.start("learn", "--textbook", "--metrics-port", ports[0])
        deployment.put(topic, events(rows, labels, slice(third)))
        deployment.model_after(third)
        standby = deployment.start("learn", "--textbook", "--metrics-port", ports[1])
        until(lambda: status(ports[1], "/readyz"))
        time.sleep(1.5)
        assert [metric(port, "nbstream_leader") for port in ports] == [1, 0]
        written = metric(ports[0], "nbstream_model_version")

        zombie.send_signal(signal.SIGSTOP)
        deployment.put(topic, events(rows, labels, slice(third, 2 * third)))
        deployment.model_after(2 * third)
        zombie.send_signal(signal.SIGCONT)
        until(lambda: "could not commit" in deployment.log(zombie))
        assert metric(ports[0], "nbstream_model_version") == written

        deployment.put(topic, events(rows, labels, slice(2 * third, None)))
        assert_learnt_once(deployment.model_after(records), rows, labels)
        assert metric(ports[1], "nbstream_labels_learnt_total") == pytest.approx(
            records - third, abs=third
        )
        assert standby.poll() is None


def predictors_killed_and_broker_restarted(broker, client, records):
    rows, labels = stream(records)
    size = records // 40
    with Deployment(broker.address, client) as deployment:
        deployment.start("learn", "--textbook")
        first = deployment.start("predict")
        for step in range(40):
            span = slice(step * size, (step + 1) * size)
            deployment.put(deployment.settings.events, events(rows, labels, span))
            time.sleep(0.1)
            if step == 0:
                until(deployment.predicted_ids)
            elif step in (1, 20):
                deployment.start("predict")
            elif step == 25:
                first.kill()
            elif step == 30:
                broker.restart()
        until(lambda: deployment.predicted_ids() == set(range(records)), 300)
        assert_learnt_once(deployment.model_after(records), rows, labels)
        predictions = deployment.read(deployment.settings.predictions)
        assert len({prediction["model_version"] for prediction in predictions}) > 2
