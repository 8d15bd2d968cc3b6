"""What is learnt depends on the messages, and not on how they were fetched."""

import shutil
import signal
import time

import failures
import kafka_cases
import numpy as np
import pandas as pd
import pytest
from broker import free_port
from deployment import metric, until
from kafka_cases import HOUR, assert_taught, event, labels, now
from streams import running

from nbstream import NaiveBayes, StreamingNB, kafka

pytestmark = pytest.mark.broker
client = kafka_cases.client
WAIT = 100  # Seconds, and there is an event each second.


def clicks(count):
    """(time, topic, message) in order: positives are labelled late, and some more than once."""
    rng, (rows, truth) = np.random.default_rng(1), failures.stream(count)
    sent = []
    for at, (x, y) in enumerate(zip(rows, truth, strict=True)):
        inline = {"label": y} if at % 11 == 0 else {}
        sent.append((1000 * at, "events", {"id": at, "features": x, **inline}))
        if at % 50 == 7:
            sent.append((1000 * (at + 20) + 1, "events", {"id": at, "features": x}))
        for label in [1] * y + [0] * (at % 13 == 0) + [1] * (at % 17 == 0):
            delay = int(rng.integers(-5, 1.1 * WAIT))
            sent.append(
                (1000 * (at + delay) + 2 + len(sent) % 997, "labels", {"id": at, "label": label})
            )
    unique = {each[0]: each for each in sent if 0 <= each[0] < 1000 * count}
    return rows, [unique[stamp] for stamp in sorted(unique)]


def slow_twin(sent):
    """The rules, one message at a time."""
    model, waiting, early = StreamingNB(), {}, {}
    for stamp, topic, message in sent:
        for id_, (since, x, label) in list(waiting.items()):
            if since < stamp - 1000 * WAIT:
                del waiting[id_]
                if label is None:
                    model.learn_one(x, 0)
        id_, label = message["id"], message.get("label")
        if id_ not in waiting and topic == "labels":
            early[id_] = label
            continue
        if id_ not in waiting:
            waiting[id_], label = [stamp, message["features"], None], early.pop(id_, label)
        _, x, before = waiting[id_]
        if label not in (None, before):
            if before is not None:
                model.unlearn_one(x, before)
            model.learn_one(x, label)
            waiting[id_][2] = label
    return model


def put(deployment, sent, start):
    for topic in "events", "labels":
        own = [each for each in sent if each[1] == topic]
        name = getattr(deployment.settings, topic)
        deployment.put(name, [each[2] for each in own], [start + each[0] for each in own])


def test_a_backlog_and_a_run_with_restarts_learn_the_same_as_the_rules(deploy):
    rows, sent = clicks(12_000)
    expected, start = slow_twin(sent), now() - 10 * HOUR
    with deploy(label_wait=WAIT, default_label=0) as backlog:
        put(backlog, sent, start)
        with running(kafka.learn, StreamingNB(), backlog.settings):
            unbroken = backlog.model_after(len(sent))
    assert unbroken.records == expected.records
    # The twin learns one record at a time, which rounds differently from a batch.
    np.testing.assert_allclose(*(each.predict_proba_many(rows) for each in (unbroken, expected)))
    with deploy(label_wait=WAIT, default_label=0) as restarted:
        for begin, end in (0, 900), (900, 15_000), (15_000, len(sent)):
            put(restarted, sent[begin:end], start)
            if begin == 900:  # As when a learner on another machine takes over.
                shutil.rmtree(restarted.settings.state_dir)
            with running(kafka.learn, StreamingNB(), restarted.settings):
                model = restarted.model_after(end)
        assert model.to_bytes() == unbroken.to_bytes()


def adult_clicks(data):
    table = pd.read_csv(data / "adult.csv.gz")
    truth = table.pop("label")
    truth = (truth == truth.value_counts().idxmin()).to_numpy(int)
    return table.to_dict("records"), truth


def as_clicks(rows, truth):
    sent = [(1000 * at, "events", {"id": at, "features": x}) for at, x in enumerate(rows)]
    sent += [
        (1000 * at + 5001, "labels", {"id": at, "label": 1})
        for at in np.flatnonzero(truth).tolist()
    ]
    return sorted(sent, key=lambda each: each[0])


def log_loss(proba, truth):
    return -np.log(np.where(truth, proba, 1 - proba).clip(1e-15)).mean()


@pytest.mark.slow
def test_live_and_backlog_agree_on_real_data(deploy, data):
    rows, truth = adult_clicks(data)
    sent, losses, records = as_clicks(rows[:30_000], truth[:30_000]), [], []
    sent.append((30_010_000, "events", {"id": "last"}))
    for is_live in False, True:
        with deploy(label_wait=1800, default_label=0, idle_seconds=5) as deployment:
            start = now() - 10 * HOUR
            put(deployment, [] if is_live else sent, start)
            with running(kafka.learn, StreamingNB(), deployment.settings):
                deployment.model_after(0)
                for at in range(0, len(sent) * is_live, 100):
                    put(deployment, sent[at : at + 100], start)
                deployment.model_after(len(sent))
                model = deployment.model_of(records[0]) if is_live else deployment.model_after(0)
            records.append(model.records)
            losses.append(log_loss(model.predict_proba_many(rows[30_000:])[1], truth[30_000:]))
    print(f"log-loss as a backlog, and live: {losses}")
    assert records[0] == records[1]
    assert losses[0] == pytest.approx(losses[1], abs=0.02)
    assert max(losses) < 0.35


def test_a_warm_start_is_not_swamped_by_the_first_positives(deploy):
    rows, truth = failures.stream(6200)
    warm = StreamingNB()
    warm.learn_many(rows[:200], truth[:200])
    sent = as_clicks(rows[200:], truth[200:])
    with deploy(label_wait=3000, default_label=0) as deployment:
        start, within = now() - 10 * HOUR, sum(each[0] < 3_000_000 for each in sent)
        put(deployment, sent[:within], start)
        with running(kafka.learn, warm, deployment.settings):
            failures.assert_same_model(deployment.model_after(within), warm, rows)
        put(deployment, sent[within:], start)
        with running(kafka.learn, warm, deployment.settings):
            model = deployment.model_after(len(sent))
        # This is the worst moment: the first wait's positives have come on top of the second's.
        learnt = [y or at < 3000 for at, y in enumerate(truth[200:])]
        assert model.records - 200 == pytest.approx(sum(learnt), abs=5)
        before, after = ((each.predict_many(rows) != truth).mean() for each in (warm, model))
        assert after <= before + 0.03


@pytest.mark.parametrize(
    "ahead", [50 * HOUR, pytest.param(100 * HOUR + 1_000_000, marks=pytest.mark.slow)]
)
def test_one_wild_timestamp_moves_nothing(deploy, ahead):
    with deploy(label_wait=600, default_label="no", partitions=1) as deployment:
        settings, start = deployment.settings, now() - 100 * HOUR
        times = [start + 60_000 * at + ahead * (at == 10) for at in range(60)]
        deployment.put(settings.events, [event(f"e{at}") for at in range(60)], times)
        clicked = labels(**{f"e{at}": "yes" for at in range(0, 60, 2)})
        deployment.put(settings.labels, clicked, [stamp + 5000 for stamp in times[::2]])
        with running(kafka.learn, NaiveBayes(), settings):
            model = deployment.model_after(90)
        ended = {f"e{at}": "no" for at in range(1, 49, 2)}
        assert_taught(model, **{each["id"]: "yes" for each in clicked}, **ended)
        assert not deployment.read(settings.dead_letter_topic)


@pytest.mark.slow
def test_a_learner_paused_for_longer_than_the_wait_invents_no_negatives(deploy):
    options = {"label_wait": 2, "default_label": 0, "idle_seconds": 1, "metrics_port": free_port()}
    with deploy(**options, properties={}) as deployment:
        settings, learner = deployment.settings, deployment.start("learn", "--textbook")
        deployment.model_after(0)
        for step in range(40):
            if step == 5:
                learner.send_signal(signal.SIGSTOP)
            ids, stamp = range(500 * step, 500 * (step + 1)), now()
            deployment.put(settings.labels, [{"id": at, "label": 1} for at in ids], stamp + 1)
            deployment.put(settings.events, [event(at) for at in ids], stamp)
            time.sleep(0.1)
        learner.send_signal(signal.SIGCONT)
        model = deployment.model_after(40_000)
        assert (model.records, model.classes) == (20_000, [1])
        assert metric(settings.metrics_port, "nbstream_dead_letters_total") == 0


@pytest.mark.slow
def test_the_join_outgrows_memory_and_is_rebuilt_only_without_its_cache(deploy, caplog):
    caplog.set_level("INFO", "nbstream.kafka")
    rows, truth = failures.stream(30_000)
    late = [{"id": at, "label": y} for at, y in enumerate(truth)]
    with deploy(join_megabytes=1) as deployment:
        settings = deployment.settings
        deployment.put(settings.events, failures.events(rows, None, slice(None)))
        for done, rebuilds in (10_000, 0), (20_000, 0), (30_000, 1):
            deployment.put(settings.labels, late[done - 10_000 : done] + late[:100])
            with running(kafka.learn, NaiveBayes(), settings):
                model = deployment.model_after(30_000 + done + done // 100)
            assert caplog.text.count("rebuilding the join") == rebuilds
            if done == 20_000:
                shutil.rmtree(settings.state_dir)
        failures.assert_learnt_once(model, rows, truth)


@pytest.mark.slow
def test_a_full_disk_stops_the_learner_and_loses_nothing(deploy):
    rows, truth = failures.stream(20_000)
    program = """
import sqlite3, sys
from nbstream.cli.app import script
from nbstream.kafka.learning import cache

cache._SCHEMA += "PRAGMA max_page_count = 20;"  # SQLite then reports a full disk.
sys.argv = ["nbstream", "kafka", "learn", "--textbook"]
script()
"""
    with deploy() as deployment:
        deployment.put(deployment.settings.events, failures.events(rows, truth, slice(None)))
        learner = deployment.python("-c", program)
        assert learner.wait(120) == 1
        assert "disk is full" in " ".join(deployment.log(learner).split())
        with running(kafka.learn, NaiveBayes(), deployment.settings):
            failures.assert_learnt_once(deployment.model_after(20_000), rows, truth)


def test_commit_markers_are_not_lag_and_aborted_labels_are_not_learnt(deploy):
    with deploy(partitions=1, metrics_port=free_port()) as deployment:
        settings, producer = deployment.settings, deployment.client.producer(f"{now()}")
        producer.init_transactions()
        deployment.put(settings.events, [event("a")])
        for label, end in (
            ("kept", producer.commit),
            ("aborted", producer._producer.abort_transaction),
        ):
            producer.begin()
            producer.send(
                settings.labels, [(None, b'{"id": "a", "label": "%b"}' % label.encode(), None)]
            )
            assert producer.flush(60)
            end()
        with running(kafka.run, NaiveBayes(), settings):
            # Only a learner that has passed the markers gets to these offsets, or to a lag of 0.
            assert deployment.model_after(5).classes == ["kept"]
            until(lambda: metric(settings.metrics_port, "nbstream_lag") == 0)
            deployment.put(settings.events, [event("b")])
            until(lambda: "b" in deployment.predicted_ids())
