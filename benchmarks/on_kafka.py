"""Throughput, latency, memory and full-size failures, on a local Apache Kafka.

PYTHONPATH=tools python benchmarks/on_kafka.py [throughput] [latency] [avro] [join] [failures]
"""

import io
import itertools
import json
import shutil
import sys
import time
from contextlib import closing
from pathlib import Path

import failures
import fastavro
import kafka
import msgspec
import numpy as np
from broker import Broker, free_port
from confluent_kafka import schema_registry
from deployment import Deployment, metric, until
from registry import LocalRegistry
from river import naive_bayes
from workloads import categorical_table

import nbstream.kafka

CLIENTS = "kafka-python", "confluent"
DEFAULTS = {"checkpoint_seconds": 5.0, "properties": {}}


def pairs(count: int) -> list[tuple[dict, str]]:
    return [(row, row.pop("label")) for row in categorical_table(count).to_pylist()]


def fill(deployment: Deployment, records: list, times: int = 1) -> None:
    for _ in range(times):
        nbstream.kafka.send(records, deployment.client.settings)


def usual_loop(deployment: Deployment, count: int) -> float:
    """What people write by hand. Records a second, from the first one on."""
    own, model = deployment.settings, naive_bayes.CategoricalNB()
    consumer = kafka.KafkaConsumer(
        own.events, bootstrap_servers=own.bootstrap, auto_offset_reset="earliest"
    )
    with (
        closing(consumer),
        closing(kafka.KafkaProducer(bootstrap_servers=own.bootstrap)) as producer,
    ):
        began = next(consumer) and time.perf_counter()
        for _, message in zip(range(count), consumer, strict=False):
            event = json.loads(message.value)
            answer = {
                "id": event["id"],
                "probabilities": model.predict_proba_one(event["features"]),
            }
            producer.send(own.predictions, json.dumps(answer).encode())
            model.learn_one(event["features"], event["label"])
        producer.flush()
        return count / (time.perf_counter() - began)


def drained(deployment: Deployment, count: int) -> tuple[float, float]:
    """`nbstream kafka run` on a backlog: records a second, and records a second of its CPU."""
    port = free_port()
    process = deployment.start("run", "--metrics-port", port)
    first = until(lambda: metric(port, "nbstream_events_total"))
    began, used = time.perf_counter(), metric(port, "process_cpu_seconds_total")
    while metric(port, "nbstream_events_total") < count:
        time.sleep(0.1)
    rate = (count - first) / (time.perf_counter() - began)
    cpu_rate = (count - first) / (metric(port, "process_cpu_seconds_total") - used)
    process.terminate()
    assert process.wait() == 0
    return rate, cpu_rate


def throughput(broker: Broker) -> None:
    records, peer = pairs(100_000), None
    for client, times in zip(CLIENTS, (2, 8), strict=True):
        with Deployment(broker.address, client, **DEFAULTS) as deployment:
            fill(deployment, records, times)
            if peer is None:
                peer = usual_loop(deployment, 10_000)
                print(f"kafka-python and River's CategoricalNB: {peer:,.0f} records a second")
            rate, cpu_rate = drained(deployment, times * len(records))
            print(
                f"nbstream kafka run, {client}: {rate:,.0f} a second, {rate / peer:.1f} times that"
                f" ({cpu_rate:,.0f} a second of CPU)"
            )


def latency(broker: Broker) -> None:
    """From the sender's clock to a prediction's arrival at a consumer."""
    records = pairs(14_000)
    for client in CLIENTS:
        for roles in ["run"], ["learn", "predict"]:
            with Deployment(broker.address, client, **DEFAULTS) as deployment:
                waits = _waits(deployment, roles, records)
                median, p99 = np.percentile(waits[2000:], [50, 99]) * 1000
                print(f"{' + '.join(roles)}, {client}: median {median:.0f} ms, p99 {p99:.0f} ms")


def _waits(deployment: Deployment, roles: list[str], records: list) -> list[float]:
    own, waits = deployment.settings, []
    for role in roles:
        deployment.start(role)
    deployment.put(own.events, [{"id": "first"}])
    until(deployment.predicted_ids)
    consumer, began, sent = deployment._reader(own.predictions)[0], time.time(), 0
    with closing(deployment.client.producer()) as producer:
        while len(waits) < len(records):
            for x, y in records[sent : int((time.time() - began) * 1000)]:
                event = json.dumps({"id": sent, "features": x, "label": y})
                producer.send(own.events, [(b"%d" % sent, event.encode(), None)])
                sent += 1
            for run in consumer.poll(0.002):
                waits += [time.time() - began - (int(each.key) + 1) / 1000 for each in run]
    return waits


def avro(broker: Broker) -> None:
    """The same events in JSON and in Avro, with JSON predictions."""
    records = pairs(100_000)
    fields = [{"name": name, "type": "string"} for name in ("id", "label", *records[0][0])]
    schema = {"type": "record", "name": "Event", "fields": fields}
    parsed = fastavro.parse_schema(schema)

    def as_avro(row: dict) -> bytes:
        fastavro.schemaless_writer(content := io.BytesIO(), parsed, row)
        return header + content.getvalue()

    with LocalRegistry() as registry:
        asking = schema_registry.SchemaRegistryClient({"url": registry.url})
        header = asking.register_schema("e", schema_registry.Schema(json.dumps(schema))).to_bytes(5)
        for client, count in zip(CLIENTS, (150_000, 400_000), strict=True):
            for format, encode in ("json", msgspec.json.encode), ("avro", as_avro):
                own = {"format": format, "schema_registry": registry.url, **DEFAULTS}
                with Deployment(broker.address, client, **own) as deployment:
                    numbered = zip(range(count), itertools.cycle(records), strict=False)
                    rows = ({"id": f"e{at}", "label": str(y), **x} for at, (x, y) in numbered)
                    deployment.put(deployment.settings.events, map(encode, rows), partition=-1)
                    rate, cpu_rate = drained(deployment, count)
                print(f"{format}, {client}: {rate:,.0f} a second ({cpu_rate:,.0f} a second of CPU)")


def join(broker: Broker, count: int = 10_000_000) -> None:
    """Memory, disk, checkpoints and restarts with this many events waiting for their labels."""
    bodies = [msgspec.json.encode(x) for x, _ in pairs(100_000)]
    port, properties = free_port(), {"compression.type": "lz4", "linger.ms": 50}
    own = {"checkpoint_seconds": 5.0, "properties": properties, "metrics_port": port}
    with Deployment(broker.address, "confluent", **own) as deployment:
        settings, chance = deployment.settings, np.random.default_rng(0)
        numbered = zip(range(count), itertools.cycle(bodies), strict=False)
        events = (b'{"id":"event-%d","features":%b}' % each for each in numbered)
        deployment.put(settings.events, events, partition=-1)
        unlabelled = chance.permutation(count)[:30_000].reshape(3, -1).tolist()
        for turn, start in enumerate(["reading them all", "a restart", "a restart with no cache"]):
            if turn == 2:
                shutil.rmtree(settings.state_dir)
            began, learner = time.perf_counter(), deployment.start("learn")
            while metric(port, "nbstream_join_events") < count:
                assert learner.poll() is None
                time.sleep(0.2)
            seconds = time.perf_counter() - began
            deployment.put(
                settings.labels, [{"id": f"event-{at}", "label": at % 2} for at in unlabelled[turn]]
            )
            until(lambda: metric(port, "nbstream_labels_learnt_total") == 10_000)
            peak = int(
                Path(f"/proc/{learner.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            )
            began = time.perf_counter()
            learner.terminate()
            assert learner.wait() == 0
            disk = sum(file.stat().st_size for file in Path(settings.state_dir).iterdir())
            print(
                f"{count:,} events waiting, after {start}: {seconds:.1f} s, at most "
                f"{peak * 1024 / 1e6:.0f} MB of memory, {disk / 1e6:.0f} MB of disk, "
                f"{time.perf_counter() - began:.1f} s to checkpoint and exit",
                flush=True,
            )


def survive(broker: Broker) -> None:
    for client in CLIENTS:
        failures.killed_with_late_labels(broker, client, records=100_000, kills=10)
        failures.killed_with_inline_labels(broker, client, records=100_000, kills=10)
        failures.paused_and_replaced(broker, client, records=100_000)
        failures.predictors_killed_and_broker_restarted(broker, client, records=100_000)
        print(f"{client}: every label learnt once, and every event predicted", flush=True)


if __name__ == "__main__":
    parts = {
        "throughput": throughput,
        "latency": latency,
        "avro": avro,
        "join": join,
        "failures": survive,
    }
    with Broker(short_lived=False) as local:
        for name in sys.argv[1:] or parts:
            parts[name](local)
