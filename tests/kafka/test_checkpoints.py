"""Released formats, damage, the history of models, and the way back."""

import hashlib
import itertools
import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import failures
import kafka_cases
import msgspec
import pyarrow as pa
import pytest
from deployment import until
from kafka_cases import assert_taught, event, labels, set_topic
from streams import running, taught

import nbstream
from nbstream import NaiveBayes, StreamingNB, kafka
from nbstream.kafka.checkpoints.format import assemble
from nbstream.kafka.checkpoints.history import Version, free_slot, thinned
from nbstream.kafka.checkpoints.reader import Reader

FIXTURES = Path(__file__).parents[1] / "fixtures"
broker_test = pytest.mark.broker
client = kafka_cases.client


def stored(name):
    """The fixtures stand for users' checkpoints. Never write one again."""
    return dict(msgspec.msgpack.decode((FIXTURES / name).read_bytes()))


def with_topics_of(settings, messages):
    """The same format 1 bytes, but for the names of the topics and so the checksums."""
    manifest = json.loads(messages[b"manifest"])
    plain = pa.decompress(messages[b"chunk-0"], manifest["size"], "zstd", True)[:-32]
    plain = plain.replace(b"t00000000-", f"{settings.name}-".encode())
    packed = pa.compress(plain + hashlib.sha256(plain).digest(), "zstd", asbytes=True)
    manifest["sha256"] = hashlib.sha256(packed).hexdigest()
    return [(b"chunk-0", packed), (b"manifest", json.dumps(manifest).encode())]


def test_checkpoint_format_1_opens_whole():
    messages = stored("checkpoint-format-1.msgpack")
    saved = assemble(b"manifest", messages[b"manifest"], messages)
    assert saved.offsets == {("events", 0): 2, ("labels", 0): 1}
    assert (saved.join.end, saved.join.classes) == (2, ["a"])
    assert [(held.id, held.label) for held in saved.join.early] == [("early", "b")]
    assert_taught(nbstream.from_bytes(saved.model), inline="a")


@broker_test
def test_a_format_1_learner_with_a_waiting_join_carries_on(deploy):
    """It had read 600 events in three partitions, and the labels of the first 200 and of 600."""
    rows, truth = failures.stream(601)
    late = [{"id": at, "label": y} for at, y in enumerate(truth)]
    # The early label in the fixture is stamped with the day on which that was made.
    with deploy(label_wait=100 * 365 * 86_400) as deployment:
        settings = deployment.settings
        deployment.put(settings.events, failures.events(rows, None, slice(None)))
        deployment.put(settings.labels, late[:200] + late[600:])
        deployment.publish(with_topics_of(settings, stored("checkpoint-format-1-join.msgpack")))
        assert [kept.records for kept in kafka.versions(settings)] == [200]
        for done, batch in (1102, late[100:400]), (1402, late[300:600]):
            deployment.put(settings.labels, batch)
            with running(kafka.learn, StreamingNB(), settings):
                model = deployment.model_after(done)
            shutil.rmtree(settings.state_dir)
        assert model.records == 601
        assert (model.predict_many(rows) == truth).mean() > 0.7
        assert deployment.checkpoint().scored >= 1
        assert not deployment.read(settings.dead_letter_topic)


@broker_test
@pytest.mark.slow
def test_the_checkpoint_before_a_damaged_one_outlives_compaction(deploy, caplog):
    with deploy(partitions=1, history_megabytes=1e-6) as deployment:
        settings, topic = deployment.settings, deployment.settings.models_topic
        set_topic(settings, topic, {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.0"})
        with running(kafka.learn, NaiveBayes(), settings):
            for at in range(6):
                deployment.put(settings.events, [event(at, label="a" if at else None)])
                deployment.model_after(at + 1)
        deployment.publish([(b"chunk-%d-0" % deployment.checkpoint().history[-1].slot, b"?")])

        def is_compacted():
            time.sleep(0.2)
            deployment.publish([(b"claim", b"")])
            with closing(Reader(deployment._runtime)) as reader:
                keys = [each.key for each in reader.scan(0) if each.key.startswith(b"chunk")]
            return len(keys) == len(set(keys))

        until(is_compacted)
        shutil.rmtree(settings.state_dir)
        deployment.put(settings.labels, labels(**{"0": "b"}))
        with running(kafka.learn, NaiveBayes(), settings):
            assert_taught(deployment.model_after(7), **dict.fromkeys("12345", "a"), **{"0": "b"})
        assert "going back to the one before it" in caplog.text


def test_the_history_covers_its_period_in_bounded_space():
    settings, history, slots = kafka.Settings(), [], set()
    for at in range(1, 14_400):
        slots.add(slot := free_slot(history))
        history = thinned(
            [*history, Version(at, 60.0 * at, 0, None, "", slot, 1000, "", 0)], settings
        )
    ages = [history[-1].time - kept.time for kept in reversed(history)]
    assert len(slots) < 60
    assert ages[-2] < 7 * 86_400 <= ages[-1]
    assert all(older <= 2.5 * newer for newer, older in itertools.pairwise(ages[1:]))
    few = thinned(history, kafka.Settings(history_megabytes=0.008))
    assert 2 < len(few) <= 8
    assert few[-2:] == history[-2:]


def options(settings):
    return "--bootstrap", settings.bootstrap, "--client", settings.client, "--name", settings.name


@broker_test
@pytest.mark.parametrize("source", ["version", pytest.param("export", marks=pytest.mark.slow)])
def test_a_burst_of_bad_labels_is_rolled_back(deploy, cli, source):
    with deploy(partitions=1) as deployment:
        settings = deployment.settings
        with running(kafka.run, NaiveBayes(), settings), kafka.follow(settings) as live:
            deployment.put(settings.events, [event(id_) for id_ in "abcde"])
            deployment.put(settings.labels, labels(a="x", b="x", e="y"))
            deployment.model_after(8)
            good = deployment.checkpoint().version
            deployment.put(settings.labels, labels(b="bad", c="bad", d="bad"))
            deployment.model_after(11)
            listed = json.loads(cli("kafka", "versions", "--json", *options(settings)).stdout)
            assert [row["records"] for row in listed if row["version"] == good] == [3]
            assert listed[-1]["time"] in cli("kafka", "versions", *options(settings)).stdout
            cli("kafka", "export", "good.nbs", "--version", good, *options(settings))
            assert_taught(nbstream.load("good.nbs"), a="x", b="x", e="y")

            which = ["good.nbs"] if source == "export" else ["--version", good]
            assert cli("kafka", "restore", *which, *options(settings)).returncode == 0
            until(lambda: live.current.version > listed[-1]["version"] + 1)  # The learner's own.
            assert live.current.model.classes == ["x", "y"]
            deployment.put(settings.events, [event("f")])
            until(lambda: "f" in deployment.predicted_ids())
            assert "bad" not in deployment.read(settings.predictions)[-1]["probabilities"]
            deployment.put(settings.labels, labels(d="bad", c="y"))
            deployment.model_after(14)
        shutil.rmtree(settings.state_dir)
        deployment.put(settings.labels, labels(b="y", d="x"))
        with running(kafka.learn, NaiveBayes(), settings):
            assert_taught(deployment.model_after(16), a="x", b="y", c="y", d="x", e="y")
        assert "not kept" in cli("kafka", "restore", "--version", 99, *options(settings)).stderr


@broker_test
def test_restoring_a_file_changes_the_options_and_unlearns_nothing(deploy, caplog):
    other = taught(NaiveBayes(max_values=1000), [({"name": "a"}, "y"), ({"name": "z"}, "x")])
    with deploy() as deployment:
        settings = deployment.settings
        deployment.put(settings.events, [event("a", label="x"), event("b")])
        with running(kafka.learn, StreamingNB(), settings):
            deployment.model_after(2)
        kafka.restore(other, settings)
        deployment.put(settings.labels, labels(a="y", b="x"))
        with running(kafka.learn, taught(NaiveBayes(), [({}, "x")]), settings):
            model = deployment.model_after(4)
    other.learn_many([{"name": "a"}, {"name": "b"}], ["y", "x"])
    assert model.max_values == 1000
    failures.assert_same_model(model, other, [{"name": name} for name in "abz"])
    assert "overrides the model given" in caplog.text
