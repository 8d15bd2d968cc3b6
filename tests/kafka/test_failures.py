"""Crashes, pauses and restarts, on a real broker."""

import signal
import time

import failures
import pytest
from broker import free_port
from deployment import Deployment, metric, until
from streams import running

from nbstream import kafka

pytestmark = pytest.mark.broker

# Kills itself at one step of the first checkpoint that has learnt something.
CRASH = """
import os, sys
from nbstream import NaiveBayes, kafka
from nbstream.kafka.learning.learner import Learner
from nbstream.kafka.checkpoints.writer import Writer

step, checkpoint, commit = sys.argv[1], Learner._checkpoint, Writer._commit

def crash_at(*steps):
    if step in steps:
        os.kill(os.getpid(), 9)

def breaking_commit(self, messages):
    crash_at("predictions flushed")
    self._producer.begin()
    for part, done in (messages[:-1], "chunks sent"), (messages[-1:], "manifest sent"):
        self._producer.send(self._topic, part, 0)
        assert self._producer.flush(30)
        crash_at(done)
    self._producer.commit()
    crash_at("committed")

def breaking_checkpoint(self):
    if self.model.records:
        crash_at("learnt")
        Writer._commit = breaking_commit
    checkpoint(self)

Learner._checkpoint = breaking_checkpoint
kafka.run(NaiveBayes())
"""


def test_every_late_label_is_learnt_once_across_kills(broker, client):
    failures.killed_with_late_labels(broker, client, records=6000, kills=2)


def test_kills_leave_the_same_model_as_an_unbroken_run(broker, client):
    failures.killed_with_inline_labels(broker, client, records=6000, kills=2)


def test_a_paused_learner_is_replaced_and_fenced(broker, client):
    failures.paused_and_replaced(broker, client, records=900)


def test_every_event_is_predicted_through_kills_and_a_restart(own_broker, client):
    failures.predictors_killed_and_broker_restarted(own_broker, client, records=4000)


def test_a_crash_at_each_step_of_a_commit(broker, client):
    rows, labels = failures.stream(300)
    with Deployment(broker.address, client, partitions=1) as deployment:
        deployment.put(deployment.settings.events, failures.events(rows, labels, slice(None)))
        for step in "learnt", "predictions flushed", "chunks sent", "manifest sent":
            assert deployment.python("-c", CRASH, step).wait(120) == -signal.SIGKILL
            assert deployment.model_after(0).records == 0
            if step == "predictions flushed":
                until(deployment.predicted_ids)
        assert deployment.python("-c", CRASH, "committed").wait(120) == -signal.SIGKILL
        assert deployment.model_after(1).records > 0
        last = deployment.start("run")
        until(lambda: "learning from" in deployment.log(last))
        failures.assert_learnt_once(deployment.model_after(300), rows, labels)
        until(lambda: deployment.predicted_ids() == set(range(300)))


def test_sigterm_checkpoints_and_exits_cleanly(broker, client):
    rows, labels = failures.stream(500)
    with Deployment(
        broker.address, client, checkpoint_seconds=1e6, metrics_port=free_port()
    ) as deployment:
        learner = deployment.start("run", "--textbook")
        deployment.put(deployment.settings.events, failures.events(rows, labels, slice(None)))
        until(lambda: metric(deployment.settings.metrics_port, "nbstream_events_total") == 500)
        assert deployment.model_after(0).records == 0
        learner.terminate()
        assert learner.wait(60) == 0
        failures.assert_learnt_once(deployment.model_after(500), rows, labels)


def test_a_stalled_broker_holds_the_sender_back(own_broker, client):
    made = 0

    def records():
        nonlocal made
        own_broker.process.send_signal(signal.SIGSTOP)
        for made in range(1, 100_001):  # noqa: B007
            yield {"v": 1}, None

    with (
        Deployment(own_broker.address, client) as deployment,
        running(kafka.send, records(), deployment.settings) as ended,
    ):
        try:
            until(lambda: made)
            time.sleep(3)
            assert made <= 41_000
        finally:
            own_broker.process.send_signal(signal.SIGCONT)
        assert ended.result(120) == 100_000
