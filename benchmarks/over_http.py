"""`nbstream serve` beside FastAPI applications round River's models, one worker each, on loopback.

python benchmarks/over_http.py [--seconds 10] [--repeats 3]

It needs `wrk`. Every server runs under uvicorn with uvloop and httptools, and logs no request.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import uvicorn
from fastapi import FastAPI
from river import linear_model, naive_bayes
from workloads import categorical_table

from nbstream import StreamingNB

RATE, CONNECTIONS = 1000, 16
PEERS = {
    "LogisticRegression": linear_model.LogisticRegression,
    "CategoricalNB": naive_bayes.CategoricalNB,
}
HEADERS = {"Content-Type": "application/json"}


def run_peer(name: str, port: int) -> None:
    """As quick as FastAPI allows: an async endpoint, with a declared type for its answer."""
    model, app = PEERS[name](), FastAPI()

    def encoded(x: dict) -> dict:
        return x if name == "CategoricalNB" else {f"{k}={v}": 1 for k, v in x.items()}

    for row in categorical_table(20_000).to_pylist():
        label = row.pop("label") == "yes"
        model.learn_one(encoded(row), label)

    @app.post("/predict")
    async def predict(x: dict) -> dict:
        proba = model.predict_proba_one(encoded(x))
        return {"prediction": max(proba, key=proba.get), "probabilities": proba, "model_version": 1}

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error", access_log=False)


def ask(connection: http.client.HTTPConnection, body: bytes) -> dict:
    connection.request("POST", "/predict", body, HEADERS)
    response = connection.getresponse()
    assert response.status == 200, response.read()
    return json.loads(response.read())


@contextmanager
def server(body: bytes, *arguments: object) -> Iterator[tuple[psutil.Process, int]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *map(str, arguments), "--port", str(port)]
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    try:
        while True:
            assert process.poll() is None, f"{command} stopped"
            connection = http.client.HTTPConnection("127.0.0.1", port)
            with suppress(ConnectionError), closing(connection):
                ask(connection, body)
                break
            time.sleep(0.2)
        yield process, port
    finally:
        process.terminate()
        process.wait()


def throughput(process: psutil.Process, port: int, script: Path, seconds: int) -> list[float]:
    """Requests a second, and the server's CPU time for each, in microseconds."""
    before = sum(process.cpu_times()[:2])
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script]
    output = subprocess.check_output(
        ["wrk", *options, f"http://127.0.0.1:{port}/predict"], text=True
    )
    assert not re.search("Non-2xx|Socket errors", output), output
    requests = int(re.search(r"(\d+) requests in", output)[1])
    rate = float(re.search(r"Requests/sec: +(\S+)", output)[1])
    return [rate, (sum(process.cpu_times()[:2]) - before) / requests * 1e6]


def latency(port: int, body: bytes, live: Path, seconds: int) -> None:
    """Each request is timed from when it was due, so a stall counts against all that it delays."""
    spares = [shutil.copy(live, live.with_suffix(f".{n}")) for n in range(seconds)]
    waits, versions = [], set()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        began = time.perf_counter()
        for count, due in zip(range(seconds * RATE), itertools.count(began, 1 / RATE)):
            time.sleep(max(0, due - time.perf_counter()))
            versions.add(ask(connection, body)["model_version"])
            waits.append(time.perf_counter() - due)
            if count % RATE == 0:
                os.replace(spares.pop(), live)
    median, p99, most = np.percentile(waits, [50, 99, 100]) * 1000
    print(
        f"\nAt {RATE:,} a second, across {len(versions) - 1} swaps of a "
        f"{live.stat().st_size / 1e6:.1f} MB model: "
        f"median {median:.2f} ms, p99 {p99:.2f} ms, slowest {most:.1f} ms"
    )


def compare(folder: Path, seconds: int, repeats: int) -> None:
    table, model = categorical_table(200_000), StreamingNB()
    X, live, script = table.drop_columns("label"), folder / "live.nbs", folder / "post.lua"
    model.learn_many(X, table["label"])
    model.save(live)
    body = json.dumps(X.slice(0, 1).to_pylist()[0]).encode()
    script.write_text(
        f"wrk.method = 'POST'\nwrk.body = [[{body.decode()}]]\n"
        "wrk.headers['Content-Type'] = 'application/json'\n"
    )
    commands = {"nbstream serve": ("-m", "nbstream", "serve", live)} | {
        f"FastAPI, River {name}": (__file__, "--peer", name) for name in PEERS
    }
    with ExitStack() as running:
        servers = [running.enter_context(server(body, *each)) for each in commands.values()]
        trials = [[throughput(*each, script, seconds) for each in servers] for _ in range(repeats)]
        results = np.median(trials, axis=0)
        print(f"{'One record of 20 categories':<38}{'a second':>10}{'ours ÷':>8}{'CPU µs':>8}")
        for name, (rate, cpu) in zip(commands, results, strict=True):
            print(f"{name:<38}{rate:>10,.0f}{results[0, 0] / rate:>8.1f}{cpu:>8.0f}")
        latency(servers[0][1], body, live, seconds * repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", choices=PEERS, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.peer:
        run_peer(given.peer, given.port)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(Path(scratch), given.seconds, given.repeats)
