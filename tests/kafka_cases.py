"""What the tests on Kafka share."""

import time
from contextlib import closing

import pytest
from deployment import until
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from streams import taught

from nbstream import NaiveBayes

HOUR = 3_600_000


def now():
    return int(time.time() * 1000)


def event(id_, **more):
    return {"id": id_, "features": {"name": str(id_)}, **more}


def labels(**given):
    return [{"id": id_, "label": label} for id_, label in given.items()]


def assert_taught(model, **labels):
    """The model has learnt these events from `event`, once each, and no others."""
    expected = taught(NaiveBayes(), [({"name": name}, label) for name, label in labels.items()])
    for name in labels:
        assert model.predict_proba_one({"name": name}) == pytest.approx(
            expected.predict_proba_one({"name": name})
        )


def operator(settings):
    """A connection for what nbstream itself never does to a cluster."""
    return closing(KafkaAdminClient(bootstrap_servers=settings.bootstrap))


def set_topic(settings, topic, config):
    with operator(settings) as admin:
        admin.alter_configs([ConfigResource("topic", topic, config)])
        asked = [ConfigResource("topic", topic)]
        until(
            lambda: all(
                admin.describe_configs(asked)["topic"][topic].get(k, {}).get("value") == v
                for k, v in config.items()
            )
        )


@pytest.fixture(params=["kafka-python", pytest.param("confluent", marks=pytest.mark.slow)])
def client(request):
    """For a module whose tests need the second client only in the slow run."""
    return request.param
