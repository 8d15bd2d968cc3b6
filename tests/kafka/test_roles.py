"""Labels, bad messages, models and operations, on a real broker."""

import json
import logging
import shutil
import subprocess
import time

import compose
import failures
import numpy as np
import pytest
from broker import free_port
from conftest import require
from deployment import Deployment, metric, status, until
from kafka_cases import HOUR, assert_taught, event
from streams import mixed, running, taught

from nbstream import ModelFileError, NaiveBayes, StreamingNB, kafka

pytestmark = pytest.mark.broker


def test_labels_inline_late_early_twice_and_corrected_across_a_restart(deploy):
    with deploy() as deployment:
        settings, now = deployment.settings, int(time.time() * 1000)
        with running(kafka.learn, NaiveBayes(), settings):
            deployment.put(settings.events, [event("inline", label="a")], now - 5 * HOUR)
            deployment.model_after(1)
            deployment.put(
                settings.events, [event("late"), event("twice"), event(7)], now - 5 * HOUR
            )
            first = [("twice", "b"), ("7", "a"), ("early", "b")]
            deployment.put(settings.labels, [{"id": id_, "label": y} for id_, y in first])
            deployment.model_after(7)
        with running(kafka.learn, NaiveBayes(), settings):
            deployment.put(settings.events, [event("early"), event("inline", label="a")])
            second = [("twice", "b"), (7, "b"), ("late", "a")]
            deployment.put(settings.labels, [{"id": id_, "label": y} for id_, y in second])
            model = deployment.model_after(12)
        assert_taught(model, inline="a", late="a", twice="b", early="b", **{"7": "b"})
        # "late", "twice" and 7 were all predicted to be "a", before their labels came.
        saved = deployment.checkpoint()
        assert saved.scored == 4
        assert saved.mistakes in (2, 3)


def test_a_replay_invents_no_negatives_and_expiry_gives_the_default(deploy):
    with deploy(label_wait=3600, default_label="no", idle_seconds=1) as deployment:
        settings, start = deployment.settings, int(time.time() * 1000) - 100 * HOUR
        for hour in range(40):
            deployment.put(settings.events, [event(f"e{hour}")], start + hour * HOUR)
        for hour in range(0, 40, 2):
            deployment.put(
                settings.labels,
                [{"id": f"e{hour}", "label": "yes"}],
                start + hour * HOUR + HOUR // 2,
            )
        deployment.put(settings.labels, [{"id": "stray", "label": "yes"}], start + 50 * HOUR)
        deployment.put(settings.events, [event("last")], start + 60 * HOUR)
        with running(kafka.learn, NaiveBayes(), settings):
            until(lambda: deployment.model_after(62).records == 40)
            (letter,) = until(lambda: deployment.read(settings.dead_letter_topic))
        assert_taught(
            deployment.model_after(62), **{f"e{h}": "no" if h % 2 else "yes" for h in range(40)}
        )
        assert "stray" in letter["reason"]


BAD = {
    b'{"id": 1, "feat': "not valid JSON",
    b"": "empty",
    b"\xff": "not valid JSON",
    b"[1]": "one JSON object",
    b'{"features": {}}': "no 'id' field",
    b'{"id": [1], "features": {}}': "the id must be",
    b'{"id": 1, "features": 3}': "must be an object",
    b'{"id": 1, "features": {"' + b"n" * 2000 + b'": 1}}': "name is over",
    b'{"id": 1, "v": "' + b"x" * 200_000 + b'"}': "max_message_bytes",
    b'{"id": 1, "v": ' + b"[" * 50_000: "",
}


@pytest.mark.parametrize("role", ["run", "predict"])
def test_bad_messages_are_dead_letters_and_their_neighbours_unharmed(deploy, role):
    with deploy(max_message_bytes=100_000) as deployment:
        settings = deployment.settings
        good = [
            json.dumps({"id": f"g{i}", "v": i, "label": i % 2}).encode() for i in range(len(BAD))
        ]
        deployment.put(
            settings.events, [each for pair in zip(BAD, good, strict=True) for each in pair]
        )
        deployment.publish_model(NaiveBayes(), 1)
        with running(getattr(kafka, role), *[NaiveBayes()] * (role == "run"), settings):
            until(lambda: len(deployment.predicted_ids()) == len(good))
            until(lambda: len(deployment.read(settings.dead_letter_topic)) == len(BAD))
        letters = sorted(
            deployment.read(settings.dead_letter_topic), key=lambda each: each["offset"]
        )
        for at, (letter, reason) in enumerate(zip(letters, BAD.values(), strict=True)):
            assert (letter["topic"], letter["partition"], letter["offset"]) == (
                settings.events,
                0,
                2 * at,
            )
            assert reason in letter["reason"]
        assert deployment.model_after(0 if role == "predict" else 20).records == len(good) * (
            role == "run"
        )


def test_hooks_read_and_write_a_users_own_messages(deploy):
    def parse(payload):
        id_, text, label = payload.decode().split(",")
        return kafka.Event(id_, {"text": text}, label or None, context=len(text))

    hooks = kafka.Hooks(
        parse, respond=lambda model, event, usual: usual | {"length": event.context}
    )
    with deploy() as deployment:
        settings = deployment.settings
        deployment.put(settings.events, [b"1,prize,spam", b"2,lunch,ham", b"broken", b"3,lunch!,"])
        with running(kafka.run, StreamingNB(text=["text"]), settings, hooks) as ended:
            until(lambda: len(deployment.predicted_ids()) == 3)
        last = next(each for each in deployment.read(settings.predictions) if each["id"] == "3")
        assert (last["prediction"], last["length"], list(last["probabilities"])) == (
            "ham",
            6,
            ["spam", "ham"],
        )
        assert ended.result().records == 2
        assert (
            "ValueError" in until(lambda: deployment.read(settings.dead_letter_topic))[0]["reason"]
        )


def test_a_predictor_swaps_to_large_models_and_keeps_its_own_if_one_is_damaged(deploy, caplog):
    large = NaiveBayes()
    large.learn_many([{"name": f"n{i}"} for i in range(200_000)], ["a", "b"] * 100_000)
    with (
        deploy(metrics_port=free_port()) as deployment,
        running(kafka.predict, deployment.settings),
    ):
        settings, port = deployment.settings, deployment.settings.metrics_port

        def version_used(id_):
            deployment.put(settings.events, [event(id_)])
            until(lambda: id_ in deployment.predicted_ids())
            return next(
                p["model_version"] for p in deployment.read(settings.predictions) if p["id"] == id_
            )

        until(lambda: status(port, "/healthz"))
        assert status(port, "/readyz") is None
        deployment.publish_model(large, 1)
        assert version_used("first") == 1
        assert status(port, "/readyz")
        _, _, *rest = deployment.checkpoint_of(large, 2).messages()
        assert len(rest) > 1
        deployment.publish(rest)
        until(lambda: "keeping the current model" in caplog.text)
        assert version_used("second") == 1
        deployment.publish_model(large, 3)
        until(lambda: metric(port, "nbstream_model_version") == 3)
        assert version_used("third") == 3


def test_a_checkpoint_is_found_behind_much_that_is_not_one(deploy):
    with deploy() as deployment:
        deployment.publish_model(taught(NaiveBayes(), [({}, "a")]), 9)
        deployment.publish([(b"claim", b"old")] * 300)
        with running(kafka.learn, NaiveBayes(), deployment.settings):
            deployment.put(deployment.settings.events, [event(1, label="a")])
            assert deployment.model_after(1).records == 2


@pytest.mark.parametrize(
    ("manifest", "message"), [(b'{"format": 99}', "upgrade"), (b"?", "not a valid")]
)
def test_a_learner_never_starts_afresh_over_a_checkpoint_it_cannot_read(deploy, manifest, message):
    with deploy() as deployment:
        deployment.publish([(b"manifest", manifest)])
        with pytest.raises(ModelFileError, match=message):
            kafka.learn(NaiveBayes(), deployment.settings)


def test_metrics_and_a_log_line_for_each_swap(deploy, caplog):
    caplog.set_level(logging.INFO, "nbstream.kafka")
    rows, labels = failures.stream(2000)
    with deploy(metrics_port=free_port(), partitions=1) as deployment:
        port = deployment.settings.metrics_port
        deployment.put(
            deployment.settings.events, [b"bad", *failures.events(rows, labels, slice(None))]
        )
        with running(kafka.run, StreamingNB(), deployment.settings):
            model = deployment.model_after(2001)
            until(lambda: metric(port, "nbstream_swaps_total") == len(model.swaps) > 0)
            until(lambda: metric(port, "nbstream_active_features") == len(model.selected))
            wrong = [
                p["prediction"] != labels[p["id"]]
                for p in until(lambda: deployment.read(deployment.settings.predictions))
            ]
            until(
                lambda: (
                    metric(port, "nbstream_running_error")
                    == pytest.approx(np.mean(wrong), abs=0.002)
                )
            )
            names = "events_total", "dead_letters_total", "lag"
            assert [metric(port, f"nbstream_{name}") for name in names] == [2000, 1, 0]
            assert metric(port, "nbstream_latency_seconds_count") > 0
        assert caplog.text.count("swap at record") == len(model.swaps)


def test_tls_and_sasl_keep_their_secret(own_broker, client, tmp_path):
    properties = dict(own_broker.secure_properties)
    password = properties.pop("sasl.password")
    config = tmp_path / "kafka.toml"
    config.write_text("[properties]\n" + "".join(f'{k} = "{v}"\n' for k, v in properties.items()))
    with Deployment(own_broker.address, client) as deployment:
        settings = deployment.settings
        options = ["--config", config, "--bootstrap", own_broker.secure_address, "--property"]
        refused = deployment.start("run", *options, "sasl.password=wrong-secret")
        learner = deployment.start("run", *options, f"sasl.password={password}")
        deployment.put(settings.events, [event(1, label="a"), b"bad"])
        deployment.model_after(2)
        assert refused.wait(60) == 1
        assert "SASL" in deployment.log(refused)
        assert "wrong-secret" not in deployment.log(refused)
        letters = until(lambda: deployment.read(settings.dead_letter_topic))
        assert password not in f"{deployment.log(learner)}{letters}{deployment.checkpoint()}"


def test_an_unreachable_address_is_named(cli, client):
    address = f"127.0.0.1:{free_port()}"
    done = cli("kafka", "predict", "--bootstrap", address, "--client", client)
    assert done.returncode == 1
    assert f"cannot reach Kafka at {address}" in done.stderr


def test_a_models_topic_that_would_lose_checkpoints_is_refused(deploy, cli):
    with deploy() as deployment:
        own = deployment.settings
        options = [
            "--bootstrap",
            own.bootstrap,
            "--client",
            own.client,
            "--set",
            f"models={own.labels}",
        ]
        assert "cleanup.policy=compact" in cli("kafka", "learn", *options).stderr


def test_send_replays_a_file_with_late_labels(deploy, tmp_path):
    X, y = mixed(300)
    X.assign(label=y).to_csv(tmp_path / "a.csv", index=False)
    with deploy() as deployment:
        assert (
            deployment.start("send", tmp_path / "a.csv", "--label", "label", "--delay", 20).wait()
            == 0
        )
        with running(kafka.learn, StreamingNB(text=["note"]), deployment.settings):
            model = deployment.model_after(600)
        assert (model.records, set(model.columns)) == (300, set(X.columns))


def test_compose_accepts_the_file():
    command = (
        [shutil.which("docker-compose")]
        if shutil.which("docker-compose")
        else ["docker", "compose"]
    )
    works = (
        shutil.which(command[0])
        and subprocess.run([*command, "version"], capture_output=True).returncode == 0
    )
    require(None if works else "Docker Compose is not installed")
    done = subprocess.run(
        [*command, "-f", compose.COMPOSE_FILE, "config", "--format", "json"],
        capture_output=True,
        check=True,
    )
    services = json.loads(done.stdout)["services"]
    assert services["kafka"]["ports"][0]["host_ip"] == "127.0.0.1"
    assert services["learner"]["environment"]["NBSTREAM_METRICS_HOST"] == "0.0.0.0"
    assert "ports" not in services["learner"]


def test_the_commands_of_the_compose_file(own_broker):
    with compose.services(own_broker.address) as started:
        assert [name for name, *_ in started] == [
            "learner",
            "predictor",
            "predictor",
            "feed",
            "server",
        ]
        for _, _, environment, check in started[:3]:
            until(
                lambda own=environment: (
                    metric(own["NBSTREAM_METRICS_PORT"], "nbstream_events_total") > 100
                )
            )
            assert subprocess.run(check[1:], env=environment).returncode == 0
        _, _, environment, check = started[-1]
        until(lambda: status(environment["NBSTREAM_HTTP_PORT"], "/readyz"))
        assert subprocess.run(check[1:], env=environment).returncode == 0
    assert [process.returncode for _, process, _, _ in started] == [0] * 5


def test_follow_gives_the_newest_model(deploy):
    with deploy() as deployment, kafka.follow(deployment.settings) as live:
        with pytest.raises(TimeoutError, match=deployment.settings.models_topic):
            live.wait(0.1)
        for version in 1, 2:
            model = taught(NaiveBayes(), [({}, "a")] * version)
            deployment.publish_model(model, version)
            until(lambda: live.wait(60).version == version)  # noqa: B023
            assert live.current.model.records == version
