"""Throughput, latency, memory and full-size failures, on a local Apache Kafka.

PYTHONPATH=tools python benchmarks/on_kafka.py [throughput] [latency] [memory] [failures]
"""

import json
import sys
import time
from contextlib import closing

import failures
import kafka
import numpy as np
from broker import Broker, free_port
from deployment import Deployment, metric, until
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
    """`nbstream kafka run` on a backlog: records a second, and megabytes at the end."""
    port = free_port()
    process = deployment.start("run", "--metrics-port", port)
    first = until(lambda: metric(port, "nbstream_events_total"))
    began = time.perf_counter()
    while metric(port, "nbstream_events_total") < count:
        time.sleep(0.1)
    rate = (count - first) / (time.perf_counter() - began)
    megabytes = metric(port, "process_resident_memory_bytes") / 1e6
    process.terminate()
    assert process.wait() == 0
    return rate, megabytes


def throughput(broker: Broker) -> None:
    records, peer = pairs(100_000), None
    for client, times in zip(CLIENTS, (2, 8), strict=True):
        with Deployment(broker.address, client, **DEFAULTS) as deployment:
            fill(deployment, records, times)
            if peer is None:
                peer = usual_loop(deployment, 10_000)
                print(f"kafka-python and River's CategoricalNB: {peer:,.0f} records a second")
            rate = drained(deployment, times * len(records))[0]
            print(
                f"nbstream kafka run, {client}: {rate:,.0f} a second, {rate / peer:.1f} times that"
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
                producer.send(own.events, [(b"%d" % sent, event.encode())])
                sent += 1
            for fetched in consumer.poll(0.002):
                waits += [time.time() - began - (int(key) + 1) / 1000 for key in fetched.keys]
    return waits


def memory(broker: Broker) -> None:
    records = pairs(100_000)
    for times in 2, 20:  # Memory grows until the join is full, so it is given one that soon is.
        with Deployment(broker.address, "confluent", join_megabytes=50, **DEFAULTS) as deployment:
            fill(deployment, records, times)
            count = times * len(records)
            print(f"after {count:,} records: {drained(deployment, count)[1]:.0f} MB")


def survive(broker: Broker) -> None:
    for client in CLIENTS:
        failures.killed_with_late_labels(broker, client, records=100_000, kills=10)
        failures.killed_with_inline_labels(broker, client, records=100_000, kills=10)
        failures.paused_and_replaced(broker, client, records=100_000)
        failures.predictors_killed_and_broker_restarted(broker, client, records=100_000)
        print(f"{client}: every label learnt once, and every event predicted", flush=True)


if __name__ == "__main__":
    parts = {"throughput": throughput, "latency": latency, "memory": memory, "failures": survive}
    with Broker(short_lived=False) as local:
        for name in sys.argv[1:] or parts:
            parts[name](local)
