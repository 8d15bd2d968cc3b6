"""A set of topics with their own names, and the nbstream processes that work on them."""

import itertools
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import closing

import msgspec
from msgspec import structs

from nbstream import from_bytes
from nbstream.kafka import Hooks, Settings
from nbstream.kafka.checkpoints.format import Checkpoint
from nbstream.kafka.checkpoints.reader import Reader
from nbstream.kafka.clients.base import LATEST
from nbstream.kafka.clients.topics import ensure_topics
from nbstream.kafka.runtime import Runtime

QUICK_FAILOVER = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}


def until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


def status(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=5) as response:
            return response.read().decode()
    except OSError:
        return None


def metric(port, name):
    lines = (status(port, "/metrics") or "").splitlines()
    return next((float(line.split()[1]) for line in lines if line.startswith(f"{name} ")), 0)


class Deployment:
    def __init__(self, address, client, **options):
        name = f"t{secrets.token_hex(4)}"
        topics = {topic: f"{name}-{topic}" for topic in ("events", "labels", "predictions")}
        self._state = tempfile.TemporaryDirectory(prefix="nbstream-state-")
        quick = {"checkpoint_seconds": 0.2, "properties": QUICK_FAILOVER}
        options = {"state_dir": self._state.name, **quick, **topics, **options}
        self.settings = own = Settings(bootstrap=address, client=client, name=name, **options)
        self._runtime = Runtime(
            "follow", structs.replace(own, client="confluent"), Hooks(), threading.Event()
        )
        self.client = self._runtime.client
        ensure_topics(self.client, [*topics.values(), own.models_topic, own.dead_letter_topic])
        self._producer, self._processes, self._readers = self.client.producer(), [], {}
        self._models, self._checkpoint = None, None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.kill()
            process.wait()
            if exception[0]:
                print(process.args[-3:], self.log(process)[-3000:])
            process.log.close()
        for consumer, _ in self._readers.values():
            consumer.close()
        if self._models:
            self._models.close()
        self._state.cleanup()

    def changed(self, **settings):
        return structs.replace(self.settings, **settings)

    def environment(self):
        given = structs.asdict(self.settings)
        properties = {
            f"property_{k}".replace(".", "_"): v for k, v in given.pop("properties").items()
        }
        del given["registry_properties"]
        own = {
            f"NBSTREAM_{k.upper()}": ",".join(map(str, v)) if isinstance(v, list) else str(v)
            for k, v in (given | properties).items()
            if v is not None
        }
        return os.environ | own

    def python(self, *arguments):
        log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed on exit)
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, env=self.environment(), stderr=log)
        process.log = log
        self._processes.append(process)
        return process

    def start(self, *arguments):
        return self.python("-m", "nbstream", "kafka", *arguments)

    def log(self, process):
        return os.pread(process.log.fileno(), 1 << 24, 0).decode()

    def put(self, topic, messages, time_ms=0, **more):
        """Dicts are sent as JSON and keyed by id; anything else as it is, to partition 0.

        `time_ms` may be a list, with one for each. `more` may be a key, headers or a partition.
        """
        times = time_ms if isinstance(time_ms, list) else itertools.repeat(time_ms)
        for count, (message, stamp) in enumerate(zip(messages, times, strict=False)):
            if isinstance(message, dict):
                where = {"key": str(message.get("id")), "value": json.dumps(message)}
            else:
                where = {"partition": 0, "value": message}
            self._producer._producer.produce(topic, timestamp=stamp, **where | more)
            if count % 20_000 == 19_999:
                until(lambda: self._producer.flush(1))
        until(lambda: self._producer.flush(1))
        assert not self._producer.failures

    def _reader(self, topic):
        if topic not in self._readers:
            consumer = self.client.consumer()
            with closing(self.client.admin()) as admin:
                ends = admin.offsets(
                    [(topic, at) for at in range(admin.describe(topic)[1])], LATEST
                )
            consumer.assign(dict.fromkeys(ends, 0))
            messages = []
            while len(messages) < sum(ends.values()):  # These topics have no transactions.
                messages += itertools.chain(*consumer.poll(0.05))
            self._readers[topic] = consumer, messages
        return self._readers[topic]

    def messages(self, topic):
        """All the messages so far."""
        consumer, messages = self._reader(topic)
        while runs := consumer.poll(0.05):
            messages += itertools.chain(*runs)
        return messages

    def read(self, topic):
        """The JSON in all the messages so far."""
        return [msgspec.json.decode(message.value) for message in self.messages(topic)]

    def predicted_ids(self):
        return {prediction["id"] for prediction in self.read(self.settings.predictions)}

    def dead_letters(self, count):
        """Waits for that many."""
        until(lambda: len(self.messages(self.settings.dead_letter_topic)) >= count)
        return self.read(self.settings.dead_letter_topic)

    def checkpoint(self) -> Checkpoint | None:
        """The latest so far."""
        if self._models is None:
            self._models = Reader(self._runtime)
            self._checkpoint = self._models.latest()
        while found := self._models.poll(0.05):
            self._checkpoint = found
        return self._checkpoint

    def messages_done(self):
        return sum(self._checkpoint.offsets.values()) if self.checkpoint() else -1

    def model_after(self, messages):
        until(lambda: self.messages_done() >= messages)
        return from_bytes(self._checkpoint.model)

    def model_of(self, records):
        """Waits for a checkpoint that has learnt that many."""
        until(lambda: self.checkpoint() and self._checkpoint.history[-1].records >= records)
        return from_bytes(self._checkpoint.model)

    def publish(self, messages):
        """Write (key, value) pairs to the models topic."""
        self._producer.send(self.settings.models_topic, [(*each[:2], None) for each in messages])
        until(lambda: self._producer.flush(1))

    def checkpoint_of(self, model, version):
        return Checkpoint(b"", version - 1).successor(model, self.settings)

    def publish_model(self, model, version):
        self.publish(self.checkpoint_of(model, version).messages())
