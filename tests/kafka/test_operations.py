"""Nothing is lost silently, and nothing is stuck while it looks healthy."""

import base64
import json
import math
import re
import shutil
import signal
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import kafka_cases
import numpy as np
import pytest
import yaml
from broker import Broker, free_port, what_is_missing
from conftest import require
from deployment import QUICK_FAILOVER, Deployment, metric, status, until
from kafka import TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from kafka_cases import HOUR, assert_taught, event, labels, now, operator, set_topic
from streams import running

from nbstream import InputError, ModelFileError, NaiveBayes, kafka
from nbstream.kafka.clients import topics
from nbstream.kafka.clients.base import Client

pytestmark = pytest.mark.broker
client = kafka_cases.client
ALERTS = Path(__file__).parents[2] / "docs" / "kafka-alerts.yml"
ROLES = pytest.mark.parametrize("role", ["run", "predict"])


def started(role, deployment, settings=None, hooks=None):
    if role == "predict":
        deployment.publish_model(NaiveBayes(), 1)
    model = [NaiveBayes()] * (role != "predict")
    return running(getattr(kafka, role), *model, settings or deployment.settings, hooks)


def is_unwell(port):
    return status(port, "/metrics") and not status(port, "/healthz") and not status(port, "/readyz")


def delete_records(settings, topic, before):
    with operator(settings) as admin:
        admin.delete_records({TopicPartition(topic, 0): before})


def make_again(deployment, topic):
    with operator(deployment.settings) as admin:
        admin.delete_topics([topic])
        until(lambda: topic not in admin.list_topics())
    topics.ensure_topics(deployment.client, [topic])
    deployment._producer = deployment.client.producer()


def test_every_compression_is_read(deploy):
    codecs = "gzip", "snappy", "lz4", "zstd"
    with deploy() as deployment:
        for codec in codecs:
            own = deployment.changed(client="confluent", properties={"compression.type": codec})
            kafka.send([({"codec": codec * 200}, codec)] * 5, own)
        with started("learn", deployment):
            assert sorted(deployment.model_after(20).classes) == sorted(codecs)


def test_no_event_or_label_stops_the_learner(deploy):
    with deploy(label_wait=3600, partitions=1, metrics_port=free_port()) as deployment:
        settings, start = deployment.settings, now() - 2 * HOUR
        wide = {"id": "wide", "features": {f"k{at}": 1 for at in range(25_001)}}
        deployment.put(settings.events, [wide, event("a"), event("b")], start)
        strays = labels(**{f"stray{at}": f"class{at}" for at in range(1100)})
        huge = labels(wide="x", a="a" * 600_000, b="b" * 600_000)
        deployment.put(settings.labels, [*huge, *strays, *labels(a="x", b="y")], start + 1)
        deployment.put(settings.events, [event("c", label="z"), event("d")])
        with started("run", deployment):
            model, letters = deployment.model_after(1110), deployment.dead_letters(1104)
            until(lambda: deployment.predicted_ids() == set("abcd"))
            counted = [
                metric(
                    settings.metrics_port,
                    f'nbstream_dead_letters_by_reason_total{{reason="{cause}"}}',
                )
                for cause in ("refused", "bad_label", "no_event")
            ]
        assert_taught(model, a="x", b="y", c="z")
        assert counted == [1, 2, 1101]
        assert all(letter["complete"] for letter in letters)


@pytest.mark.slow
def test_labels_past_the_limit_of_classes_are_dead_letters(deploy):
    with deploy(partitions=1) as deployment:
        deployment.put(deployment.settings.events, [event(at, label=at) for at in range(1010)])
        with started("learn", deployment):
            assert deployment.model_after(1010).records + len(deployment.dead_letters(10)) == 1010


def test_classes_refuses_any_other_label_and_a_dead_letter_is_whole(deploy):
    with deploy(classes=["Fraud", "0"], partitions=1) as deployment:
        settings, binary = deployment.settings, bytes(range(256)) * 1000
        deployment.put(
            settings.events, [binary], key=b"\xff\0", headers=[("h", b"\xfe"), ("h", None)]
        )
        deployment.put(settings.events, [event("a", label="Fraud"), event("b"), event("c")])
        deployment.put(settings.labels, labels(b="Fraud ", c=0))
        with started("learn", deployment):
            assert_taught(deployment.model_after(6), a="Fraud", c=0)
        whole, typo = deployment.dead_letters(2)
    assert "'Fraud '" in typo["reason"]
    assert base64.b64decode(whole["payload_base64"]) == binary
    assert base64.b64decode(whole["key_base64"]) == b"\xff\0"
    assert whole["headers_base64"] == [["h", "/g=="], ["h", None]]


@pytest.mark.slow
@ROLES
def test_retention_and_a_topic_made_again_are_reported(deploy, caplog, role):
    with deploy(partitions=1, metrics_port=free_port()) as deployment:
        settings, port = deployment.settings, deployment.settings.metrics_port
        deployment.put(settings.events, [event("first", label="a")])
        with started(role, deployment):
            until(deployment.predicted_ids)
        deployment.put(settings.events, [event(f"old{at}") for at in range(5)])
        delete_records(settings, settings.events, 4)
        with running(getattr(kafka, role), *[NaiveBayes()] * (role == "run"), settings):
            until(lambda: deployment.predicted_ids() == {"first", "old3", "old4"})
            assert metric(port, "nbstream_messages_lost_total") == 3
            assert f"3 messages of {settings.events}[0] were deleted" in caplog.text
            deployment.model_after(6 * (role == "run"))
            make_again(deployment, settings.events)
            new = {f"new{at}" for at in range(10)}
            deployment.put(settings.events, [event(id_) for id_ in sorted(new)])
            until(lambda: deployment.predicted_ids() >= new)
            until(lambda: metric(port, "nbstream_topics_recreated_total") == 1)
            assert f"the topic {settings.events} has been made again" in caplog.text
            if role == "run":
                deployment.put(settings.labels, labels(old4="b", new0="b"))
                assert_taught(deployment.model_after(12), first="a", new0="b")


@pytest.mark.parametrize("loss", [pytest.param("trimmed", marks=pytest.mark.slow), "made again"])
def test_lost_checkpoints_stop_the_learner_until_a_restore(deploy, loss):
    with deploy() as deployment:
        settings = deployment.settings
        deployment.put(settings.events, [event("a", label="x")])
        with started("learn", deployment):
            model = deployment.model_after(1)
        make_again(deployment, settings.models_topic)
        if loss == "trimmed":
            deployment.publish([(b"claim", b"")])
            with operator(settings) as admin:
                admin.delete_groups([settings.learners_group])
            set_topic(settings, settings.models_topic, {"cleanup.policy": "delete"})
            delete_records(settings, settings.models_topic, 1)
            set_topic(settings, settings.models_topic, {"cleanup.policy": "compact"})
        with pytest.raises(ModelFileError, match=f"{settings.models_topic} has lost its check"):
            kafka.learn(NaiveBayes(), settings)
        kafka.restore(model, deployment.changed(start="latest") if loss == "trimmed" else settings)
        deployment.put(settings.events, [event("b", label="y")])
        with started("learn", deployment):
            until(lambda: kafka.export(settings).records == 2)
        assert_taught(kafka.export(settings), a="x", b="y")


@pytest.mark.parametrize(
    "failure", [kafka.Retry, pytest.param(ConnectionError, marks=pytest.mark.slow)]
)
def test_a_hook_whose_service_is_down_pauses_a_restart(deploy, caplog, failure):
    is_up = threading.Event()

    def enriched(payload):
        if not is_up.is_set():
            raise failure("the feature store is down")
        return kafka.Event(**json.loads(payload))

    with deploy(metrics_port=free_port()) as deployment:
        settings, port, hooks = (
            deployment.settings,
            deployment.settings.metrics_port,
            kafka.Hooks(enriched),
        )
        deployment.put(settings.events, [event("a"), event("b")])
        is_up.set()
        with started("learn", deployment, hooks=hooks):
            deployment.model_after(2)
        is_up.clear()
        shutil.rmtree(settings.state_dir)
        deployment.put(settings.labels, labels(a="x", b="y"))
        with started("learn", deployment, hooks=hooks):
            until(lambda: is_unwell(port))
            assert f"reading {settings.events} is paused" in caplog.text
            assert metric(port, "nbstream_lag") == 2
            is_up.set()
            assert_taught(deployment.model_after(4), a="x", b="y")
            until(lambda: status(port, "/readyz"))
        assert not deployment.read(settings.dead_letter_topic)


@pytest.mark.slow
@ROLES
def test_stopping_during_a_pause_loses_no_event(deploy, caplog, role):
    def down(payload):
        raise kafka.Retry("down")

    with deploy() as deployment:
        deployment.put(deployment.settings.events, [event("a")])
        with started(role, deployment, hooks=kafka.Hooks(down)):
            until(lambda: "is paused" in caplog.text)
        with started(role, deployment):
            until(lambda: deployment.predicted_ids() == {"a"})


@pytest.mark.slow
@ROLES
def test_a_group_setting_that_the_broker_refuses_is_named(deploy, caplog, role):
    refused = {"session.timeout.ms": 500, "heartbeat.interval.ms": 100}
    with (
        deploy(properties=refused, metrics_port=free_port()) as deployment,
        started(role, deployment),
    ):
        until(lambda: is_unwell(deployment.settings.metrics_port))
        assert f"the group {deployment.settings.name}-" in caplog.text
        assert "sessiontimeout" in caplog.text.lower().replace(" ", "")


@pytest.mark.slow
def test_each_missing_acl_is_named_and_those_in_the_docs_are_enough(own_broker, client, caplog):
    def allow(kind, name, *operations):
        pattern = ResourcePattern(kind, name, ACLResourcePatternType.PREFIXED)
        with operator(deployment.settings) as admin:
            admin.create_acls(
                [
                    ACL("User:limited", "*", ACLOperation[each], ACLPermissionType.ALLOW, pattern)
                    for each in operations
                ]
            )

    with Deployment(own_broker.address, client, metrics_port=free_port()) as deployment:
        name, port = deployment.settings.name, deployment.settings.metrics_port
        properties = own_broker.secure_properties | QUICK_FAILOVER | {"sasl.username": "limited"}
        properties["ssl.ca.pem"] = Path(properties.pop("ssl.ca.location")).read_text()
        own = deployment.changed(bootstrap=own_broker.secure_address, properties=properties)
        with pytest.raises(ValueError, match=f"{own.events}.*ACL"):
            kafka.run(NaiveBayes(), own)
        allow(ResourceType.TOPIC, name, "DESCRIBE")
        allow(ResourceType.TOPIC, own.models_topic, "READ", "WRITE")
        deployment.put(own.events, [event("a", label="x")])
        with started("run", deployment, own):
            for named, *grant in [
                (f"group {name}-models-learners", ResourceType.GROUP, name, "READ"),
                (f"transactional id {name}-", ResourceType.TRANSACTIONAL_ID, name, "WRITE"),
                (f"cannot read the topics {own.events}", ResourceType.TOPIC, name, "READ"),
                (
                    f"write to the topic {own.predictions}",
                    ResourceType.TOPIC,
                    own.predictions,
                    "WRITE",
                ),
            ]:
                until(lambda: named in caplog.text and is_unwell(port))  # noqa: B023
                assert metric(port, "nbstream_lag") != 0 or "write" in named
                allow(*grant)
            assert_taught(deployment.model_after(1), a="x")
            until(lambda: status(port, "/readyz"))


@pytest.mark.slow
def test_health_fails_while_the_broker_is_silent(own_broker, client, caplog):
    with Deployment(own_broker.address, client, metrics_port=free_port()) as deployment:
        port = deployment.settings.metrics_port
        with started("run", deployment):
            until(lambda: status(port, "/readyz"))
            own_broker.process.send_signal(signal.SIGSTOP)
            try:
                until(lambda: is_unwell(port) and math.isnan(metric(port, "nbstream_lag")))
            finally:
                own_broker.process.send_signal(signal.SIGCONT)
            assert deployment.settings.events in caplog.text
            until(lambda: status(port, "/readyz"))


@pytest.mark.slow
@ROLES
def test_a_new_partition_is_read_from_its_start_within_a_minute(deploy, role):
    with (
        deploy(partitions=1, start="latest", metrics_port=free_port()) as deployment,
        started(role, deployment),
    ):
        settings = deployment.settings
        until(lambda: status(settings.metrics_port, "/readyz"))
        with operator(settings) as admin:
            admin.create_partitions({settings.events: 2})
            admin.wait_for_topics([settings.events])
            until(lambda: len(admin.describe_topics([settings.events])[0]["partitions"]) == 2)
        deployment.put(settings.events, [event("a")], partition=1)
        until(deployment.predicted_ids, 60)


@ROLES
@pytest.mark.parametrize(
    "start", [pytest.param("auto.offset.reset", marks=pytest.mark.slow), "time"]
)
def test_start_says_where_a_new_name_begins(deploy, role, start):
    with deploy(metrics_port=free_port()) as deployment:
        settings = deployment.settings
        deployment.put(settings.events, [event("old"), event("recent")], [now() - 9 * HOUR, now()])
        moment = np.datetime64(now() - HOUR, "ms")
        latest = {"properties": QUICK_FAILOVER | {"auto.offset.reset": "latest", "acks": "all"}}
        own = deployment.changed(**{"start": f"{moment}Z"} if start == "time" else latest)
        with started(role, deployment, own):
            until(lambda: status(settings.metrics_port, "/readyz"))
            deployment.put(settings.events, [event("new")])
            expected = {"new", "recent"} if start == "time" else {"new"}
            until(lambda: deployment.predicted_ids() >= expected)
        assert deployment.predicted_ids() == expected


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("group.id", "mine", "`name`"),
        ("acks", "1", "acks=all"),
        ("enable.auto.commit", True, "after their predictions"),
        ("no.such.property", "1", "no.such.property"),
    ],
)
def test_a_property_that_cannot_be_honoured_is_refused_by_name(broker, client, name, value, advice):
    settings = kafka.Settings(bootstrap=broker.address, client=client, properties={name: value})
    with pytest.raises(InputError, match=name) as refused:
        kafka.predict(settings)
    assert advice in str(refused.value)


def test_a_models_topic_is_made_even_if_its_tuning_is_refused(broker, client, monkeypatch):
    monkeypatch.setitem(topics._TUNING, "segment.bytes", "1")
    own = Client(kafka.Settings(bootstrap=broker.address, client=client, name=f"n{now()}{client}"))
    topics.ensure_topics(own, [own.settings.models_topic])
    with closing(own.admin()) as admin:
        assert admin.cleanup_policy(own.settings.models_topic) == "compact"


@pytest.mark.slow
def test_topics_get_three_replicas_where_there_are_three_brokers():
    require(what_is_missing())
    with Broker() as broker, broker.another_node(2), broker.another_node(3):
        for client in "kafka-python", "confluent":
            for asked, expected in (None, 3), (2, 2):
                settings = kafka.Settings(
                    bootstrap=broker.address, client=client, replication_factor=asked
                )
                with operator(settings) as admin:
                    until(lambda: len(admin.describe_cluster()["brokers"]) == 3)
                    topics.ensure_topics(Client(settings), [topic := f"{client}-{expected}"])
                    admin.wait_for_topics([topic])
                    (partition, *_) = admin.describe_topics([topic])[0]["partitions"]
                    assert len(partition["replica_nodes"]) == expected


def test_recent_metrics_follow_a_change_and_a_role_exports_only_what_it_knows(deploy):
    ports = free_port(), free_port()
    with deploy(partitions=1) as deployment:
        settings = deployment.settings
        good = [{"id": at, "v": f"v{at % 2}", "label": at % 2} for at in range(5000)]
        flipped = [{"id": -at, "v": f"v{at % 2}", "label": 1} for at in range(1, 1001)]
        deployment.put(settings.events, good + flipped)
        with (
            started("learn", deployment, deployment.changed(metrics_port=ports[0])),
            running(kafka.predict, deployment.changed(metrics_port=ports[1])),
        ):
            deployment.model_after(6000)
            until(lambda: len(deployment.predicted_ids()) == 6000)
            names = (
                "recent_error",
                'recent_recall{class="1"}',
                'labelled_share{class="1"}',
                'predicted_share{class="1"}',
            )
            assert [metric(ports[0], f"nbstream_{name}") for name in names] == [0.5, 0.5, 1, 0.5]
            assert metric(ports[0], "nbstream_running_error") < 0.1
            assert metric(ports[0], "nbstream_recent_log_loss") > 1
            assert metric(ports[1], "nbstream_model_age_seconds") > 0
            learner, predictor = (status(port, "/metrics") for port in ports)
        assert not any(name in predictor for name in ("_error", "labels_learnt", "leader", "join"))
        assert deployment.read(settings.predictions)[0]["model_name"] == settings.name
    for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]:
        for name in re.findall(r"nbstream_\w+", rule["expr"]):
            assert name in learner


def test_promtool_accepts_the_alert_rules_and_they_fire():
    require(None if shutil.which("promtool") else "promtool is not installed")
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    subprocess.run(
        ["promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml")], check=True
    )
