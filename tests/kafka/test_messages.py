"""Each shape of message, from a real broker to a prediction and a learnt label."""

import datetime
import json
import signal
import tomllib
from pathlib import Path

import kafka_cases
import pytest
from broker import free_port, what_is_missing
from confluent_kafka import schema_registry
from confluent_kafka.schema_registry import avro, json_schema, protobuf
from confluent_kafka.serialization import SerializationContext
from conftest import require
from deployment import metric, status, until
from google.protobuf.message_factory import GetMessageClass
from google.rpc.error_details_pb2 import QuotaFailure
from kafka_cases import HOUR, assert_taught, event, labels, now
from registry import LocalRegistry
from streams import running, taught

from nbstream import InputError, NaiveBayes, kafka
from nbstream.kafka.messages import protobuf as own_protobuf
from nbstream.kafka.messages.decoding import Decoder
from nbstream.kafka.messages.fields import time_in

broker_test = pytest.mark.broker
client = kafka_cases.client
TRACE = [("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")]


@pytest.fixture(scope="module")
def registry():
    require(what_is_missing())
    with LocalRegistry() as started:
        yield started


def recipe(title):
    """The settings under a heading of the docs."""
    page = (Path(__file__).parents[2] / "docs" / "kafka-messages.md").read_text()
    return tomllib.loads(page.split(title)[1].split("```toml\n")[1].split("```")[0])


def change(op, row):
    body = {"before": None, "after": row, "source": {"ts_ms": now()}, "op": op}
    return json.dumps(body).encode()


@broker_test
def test_debezium_change_events(deploy):
    with deploy(**recipe("## Debezium"), metrics_port=free_port()) as deployment:
        settings, order = deployment.settings, {"id": 1, "name": "a", "email": "a@example.com"}
        rows = [change("c", order), change("r", {"id": 2, "name": "b"}), change("d", None), None]
        deployment.put(settings.events, rows, key=b'{"id":1}')
        chargebacks = [
            {"id": 9, "order_id": 1, "outcome": "x"},
            {"id": 8, "order_id": 2, "outcome": "y"},
        ]
        deployment.put(
            settings.labels, [*(change("c", row) for row in chargebacks), change("d", None)]
        )
        with running(kafka.run, NaiveBayes(), settings):
            model = deployment.model_after(7)
            assert metric(settings.metrics_port, "nbstream_skipped_total") == 3
        assert_taught(model, a="x", b="y")
        assert (model.columns, deployment.predicted_ids()) == (["name"], {1, 2})
        assert {each.key for each in deployment.messages(settings.predictions)} == {b'{"id":1}'}
        assert not deployment.read(settings.dead_letter_topic)


@broker_test
@pytest.mark.parametrize("mode", ["structured", "binary"])
def test_cloudevents(deploy, mode):
    def put(topic, data, **attributes):
        attributes |= {
            "specversion": "1.0",
            "time": datetime.datetime.now(datetime.UTC).isoformat(),
        }
        headers = [(f"ce_{name}", value) for name, value in attributes.items() if mode == "binary"]
        body = data if mode == "binary" else attributes | {"data": data}
        deployment.put(topic, [json.dumps(body).encode()], headers=headers + TRACE)

    with deploy(**recipe(f"In {mode} mode")) as deployment:
        settings = deployment.settings
        for name, label in ("a", "x"), ("b", "y"):
            put(settings.events, {"name": name}, id=f"event-{name}")
            put(settings.labels, {"label": label}, id=f"label-{name}", subject=f"event-{name}")
        with running(kafka.run, NaiveBayes(), settings):
            model = deployment.model_after(4)
        assert_taught(model, a="x", b="y")
        assert (model.columns, deployment.predicted_ids()) == (["name"], {"event-a", "event-b"})
        assert [each.headers for each in deployment.messages(settings.predictions)] == [TRACE] * 2


@broker_test
def test_an_id_of_several_fields_and_a_weight_and_a_time_from_fields(deploy):
    fields = {
        "id_field": "@key,item",
        "weight_field": "w",
        "time_field": "at",
        "ignore": ["at", "item"],
    }
    with deploy(**fields, label_wait=600, default_label="no") as deployment:
        settings, start = deployment.settings, (now() - 9 * HOUR) / 1000
        shown = [
            {"item": at, "name": f"n{at}", "w": at, "at": start + 400 * at} for at in (2, 3, 4, 5)
        ]
        deployment.put(settings.events, shown, key="user")
        said = [{"item": 2, "label": y, "at": start + at} for y, at in [("no", 801), ("yes", 802)]]
        deployment.put(settings.labels, said, key="user")
        with running(kafka.run, NaiveBayes(), settings):
            model = deployment.model_after(6)
        assert deployment.predicted_ids() == {f"user|{at}" for at in (2, 3, 4, 5)}
    expected = NaiveBayes()
    expected.learn_many([{"name": "n2"}, {"name": "n3"}], ["yes", "no"], [2, 3])
    for x in {"name": "n2"}, {"name": "n3"}:
        assert model.predict_proba_one(x) == pytest.approx(expected.predict_proba_one(x))


@pytest.mark.parametrize(
    "given",
    [
        1772366400,
        1772366400000,
        1772366400 * 10**6,
        1772366400 * 10**9,
        "1772366400.0",
        "2026-03-01T13:00:00+01:00",
        "2026-03-01 12:00",
    ],
)
def test_a_time_has_many_spellings(given):
    assert time_in(given) == 1772366400000


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"at": "01/03/2026"}, "ISO 8601"),
        ({"w": -1}, "weight"),
        ({"a": {"id": 1}}, "object of features"),
    ],
)
def test_a_bad_field_is_named(body, reason):
    fields = {"id_field": "a.id", "features_field": "a.x", "time_field": "at", "weight_field": "w"}
    value = json.dumps({"a": {"id": 1, "x": {}}} | body).encode()
    with pytest.raises(InputError, match=reason):
        Decoder(kafka.Settings(**fields), kafka.Hooks()).event(
            kafka.Message("events", 0, 0, 0, None, value)
        )


@broker_test
def test_nested_records_and_lists_mean_what_they_mean_in_python(deploy):
    def record(age, country, tags):
        return {
            "user": {"age": age, "country": country},
            "tags": tags,
            "at": "2026-03-01T02:00:00Z",
        }

    pairs = [(record(75, "se", ["a", "b"]), "old"), (record(20, "no", ["c"]), "young")] * 50
    asked = record("75", "se", ["b"])
    with deploy(partitions=1) as deployment:
        settings = deployment.settings
        deployment.put(
            settings.events, [{"id": at, **x, "label": y} for at, (x, y) in enumerate(pairs)]
        )
        deployment.put(settings.events, [{"id": "asked", "features": asked}])
        with running(kafka.run, NaiveBayes(), settings):
            model = deployment.model_after(101)
        answer = deployment.read(settings.predictions)[-1]["probabilities"]
    assert "user.country" in model.columns
    expected = taught(NaiveBayes(), pairs).predict_proba_one(record(75, "se", ["b"]))
    assert answer == pytest.approx(expected)


HOOKS = """
from nbstream import kafka

def event(payload, message):
    if message.header("test"):
        return None
    return kafka.Event(message.key.decode(), {"name": payload.decode()})

def respond(model, event, usual):
    return f"{event.message.topic} {event.message.timestamp}".encode()

hooks = kafka.Hooks(event, lambda payload, m: (m.key.decode(), payload.decode()), respond)
"""


@broker_test
def test_hooks_from_the_command_line_see_skip_and_write_bytes(deploy, tmp_path, monkeypatch):
    (tmp_path / "my_hooks.py").write_text(HOOKS)
    monkeypatch.chdir(tmp_path)
    with deploy() as deployment:
        settings, stamp = deployment.settings, now()
        deployment.put(settings.events, [b"skipped"], key="0", headers=[("test", "1")])
        deployment.put(settings.events, [b"a"], stamp, key="1")
        deployment.put(settings.labels, [b"x"], key="1")
        deployment.start("run", "--textbook", "--hooks", "my_hooks:hooks")
        assert_taught(deployment.model_after(3), a="x")
        (answer,) = until(lambda: deployment.messages(settings.predictions))
        assert (answer.key, answer.value) == (b"1", f"{settings.events} {stamp}".encode())
        assert not deployment.read(settings.dead_letter_topic)


@pytest.mark.parametrize("where", ["json", "no_such_module:hooks", "json:loads"])
def test_hooks_that_cannot_be_loaded_are_named(cli, where):
    done = cli("kafka", "predict", "--hooks", where)
    assert (done.returncode, where in done.stderr) == (1, True)


@broker_test
def test_a_learn_hook_takes_the_place_of_learn_many(deploy):
    def learn(model, events, labels):
        model.learn_many([each.features for each in events], [label.upper() for label in labels])

    with deploy() as deployment:
        deployment.put(deployment.settings.events, [event("a", label="x"), event("b")])
        deployment.put(deployment.settings.labels, labels(b="y"))
        with running(kafka.learn, NaiveBayes(), deployment.settings, kafka.Hooks(learn=learn)):
            assert_taught(deployment.model_after(3), a="X", b="Y")


def serialized(format, client, topic, record):
    """By Confluent's own serializer, with a schema of just this record's fields."""
    context = SerializationContext(topic, "value")
    config = {"subject.name.strategy": schema_registry.topic_subject_name_strategy}
    if format == "avro":
        fields = [{"name": name, "type": "string", "default": ""} for name in record]
        schema = json.dumps({"type": "record", "name": "Row", "fields": fields})
        return avro.AvroSerializer(client, schema, conf=config)(record, context)
    if format == "json-schema":
        schema = json.dumps(
            {"title": "Row", "properties": {name: {"type": "string"} for name in record}}
        )
        return json_schema.JSONSerializer(schema, client, conf=config)(record, context)
    # As Java's serializer does, this registers the source, and the type is not the first in it.
    fields = "".join(f"string {name} = {at};" for at, name in enumerate(record, 1))
    source = f'syntax = "proto3"; message Other {{}} message Row {{ {fields} }}'
    id_ = client.register_schema(f"{topic}-value", schema_registry.Schema(source, "PROTOBUF"))
    content = b"".join(
        bytes([at << 3 | 2, len(value)]) + value.encode()
        for at, value in enumerate(record.values(), 1)
    )
    return id_.to_bytes(5) + b"\2\2" + content


def deserialized(format, client, message):
    context = SerializationContext(message.topic, "value")
    config = {"subject.name.strategy": schema_registry.topic_subject_name_strategy}
    if format == "avro":
        return avro.AvroDeserializer(client, conf=config)(message.value, context)
    if format == "json-schema":
        return json_schema.JSONDeserializer(None, None, client, config)(message.value, context)
    source = client.get_schema(int.from_bytes(message.value[:5])).schema_str
    kind = own_protobuf._last_file({"p.proto": source}).message_types_by_name["Prediction"]
    found = protobuf.ProtobufDeserializer(GetMessageClass(kind), config)(message.value, context)
    return {"id": found.id, "prediction": found.prediction, "model_name": found.model_name}


@broker_test
@pytest.mark.parametrize(
    "format",
    ["avro", *(pytest.param(each, marks=pytest.mark.slow) for each in ("protobuf", "json-schema"))],
)
def test_a_registrys_formats_in_and_out_with_a_schema_that_evolves(deploy, registry, format):
    client = schema_registry.SchemaRegistryClient({"url": registry.url})
    formats = {"format": format, "predictions_format": format, "schema_registry": registry.url}
    with deploy(**formats, partitions=1) as deployment:
        settings = deployment.settings

        def put(topic, **record):
            deployment.put(topic, [serialized(format, client, topic, record)])

        with running(kafka.run, NaiveBayes(), settings):
            put(settings.events, id="1", name="a")
            put(settings.labels, id="1", label="x")
            deployment.model_after(2)
            deployment.put(settings.events, [b"\0\0\1\0\0unknown"])
            put(settings.events, id="2", name="b", added="new")
            deployment.put(settings.labels, labels(**{"2": "y"}))
            model = deployment.model_after(5)
        assert (model.records, model.classes, model.columns) == (2, ["x", "y"], ["name", "added"])
        last = deserialized(format, client, deployment.messages(settings.predictions)[-1])
        assert (last["id"], last["prediction"], last["model_name"]) == ("2", "x", settings.name)
        assert "no schema 65536" in deployment.dead_letters(1)[0]["reason"]


@broker_test
def test_protobuf_from_confluents_serializer_keeps_its_numbers(registry):
    client = schema_registry.SchemaRegistryClient({"url": registry.url})
    config = {"subject.name.strategy": schema_registry.topic_subject_name_strategy}
    record = QuotaFailure.Violation(subject="a", quota_value=2**40, quota_dimensions={"k": "v"})
    write = protobuf.ProtobufSerializer(QuotaFailure.Violation, client, config)
    value = write(record, SerializationContext("quotas", "value"))
    settings = kafka.Settings(format="protobuf", schema_registry=registry.url, id_field="subject")
    found = Decoder(settings, kafka.Hooks()).event(kafka.Message("events", 0, 0, 0, None, value))
    given = {name: value for name, value in found.features.items() if value != ""}
    assert (found.id, given) == ("a", {"quota_dimensions": {"k": "v"}, "quota_value": 2**40})


@broker_test
@pytest.mark.slow
def test_a_registry_that_is_down_pauses_reading_and_keeps_its_secret(deploy, registry, caplog):
    client = schema_registry.SchemaRegistryClient({"url": registry.url})
    url = registry.url.replace("//", "//user:hunter2@")
    quick = {"registry_properties": {"timeout": 1}, "metrics_port": free_port()}
    with deploy(format="avro", schema_registry=url, **quick) as deployment:
        settings, record = deployment.settings, {"id": "1", "name": "a", "label": "x"}
        deployment.put(settings.events, [serialized("avro", client, settings.events, record)])
        registry.process.send_signal(signal.SIGSTOP)
        with running(kafka.run, NaiveBayes(), settings):
            try:
                until(lambda: "the schema registry at" in caplog.text)
                assert not status(settings.metrics_port, "/healthz")
            finally:
                registry.process.send_signal(signal.SIGCONT)
            assert_taught(deployment.model_after(1), a="x")
        assert not deployment.read(settings.dead_letter_topic)
        assert "hunter2" not in caplog.text + repr(settings)
