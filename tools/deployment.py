"""A set of topics with their own names, and the nbstream processes that work on them."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing

from msgspec import structs

from nbstream import from_bytes
from nbstream.kafka import Settings
from nbstream.kafka.checkpoints.format import Checkpoint
from nbstream.kafka.checkpoints.store import Reader
from nbstream.kafka.clients.base import Client
from nbstream.kafka.clients.topics import ensure_topics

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
        options = {"checkpoint_seconds": 0.2, "properties": QUICK_FAILOVER, **topics, **options}
        self.settings = own = Settings(bootstrap=address, client=client, name=name, **options)
        self.client = Client(structs.replace(own, client="confluent"))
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

    def environment(self):
        given = structs.asdict(self.settings)
        properties = {
            f"property_{k}".replace(".", "_"): v for k, v in given.pop("properties").items()
        }
        own = {
            f"NBSTREAM_{k.upper()}": str(v)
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

    def put(self, topic, messages, time_ms=0):
        """Dicts are sent as JSON and keyed by id; anything else as it is, to partition 0."""
        for count, message in enumerate(messages):
            if isinstance(message, dict):
                where = {"key": str(message.get("id")), "value": json.dumps(message)}
            else:
                where = {"partition": 0, "value": message}
            self._producer._producer.produce(topic, timestamp=time_ms, **where)
            if count % 20_000 == 19_999:
                until(lambda: self._producer.flush(1))
        until(lambda: self._producer.flush(1))

    def _reader(self, topic):
        if topic not in self._readers:
            consumer = self.client.consumer()
            consumer.assign(dict.fromkeys(consumer.partitions(topic), 0))
            self._readers[topic] = consumer, []
        return self._readers[topic]

    def read(self, topic):
        """All the messages so far."""
        consumer, messages = self._reader(topic)
        while polled := consumer.poll(0.05):
            messages += [json.loads(value) for fetched in polled for value in fetched.values]
        return messages

    def predicted_ids(self):
        return {prediction["id"] for prediction in self.read(self.settings.predictions)}

    def checkpoint(self) -> Checkpoint | None:
        """The latest so far."""
        if self._models is None:
            topic = self.settings.models_topic
            self._models = Reader(self._reader(topic)[0], topic)
            while self._models.rewind():
                pass
        while found := self._models.poll(0.05):
            self._checkpoint = found
        return self._checkpoint

    def messages_done(self):
        return sum(self._checkpoint.offsets.values()) if self.checkpoint() else -1

    def model_after(self, messages):
        until(lambda: self.messages_done() >= messages)
        return from_bytes(self._checkpoint.model)

    def publish(self, messages):
        with closing(self.client.producer()) as producer:
            producer.send(self.settings.models_topic, messages)
            until(lambda: producer.flush(1))
