"""Ctrl-C at any moment leaves a model that saves, loads and goes on learning."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import os, random, signal, sys, threading, time
import nbstream
from streams import MARKS, mixed

kind, (X, y) = getattr(nbstream, sys.argv[1]), mixed(250, classes=100)
rows, interrupted = X.to_dict("records"), 0
def teach(model, turn):
    if turn % 2:
        model.learn_many(X, y)
    for x, label in zip(rows * (1 - turn % 2), y):
        model.learn_one(x, label)
for turn in 0, 1, 0:
    began = time.perf_counter()
    teach(kind(max_values=300, **MARKS), turn)
    took = time.perf_counter() - began
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setswitchinterval(1e-4)
for turn in range(16):
    model = kind(max_values=300, **MARKS)
    timer = threading.Timer(random.Random(turn).random() * took, os.kill, (os.getpid(), 2))
    try:
        timer.start()
        teach(model, turn)
        time.sleep(60)
    except KeyboardInterrupt:
        interrupted += 0 < model.records < len(y)
    timer.join()
    copy = nbstream.from_bytes(model.to_bytes())
    for each in model, copy:
        each.learn_many(X[:50], y[:50])
    assert model.to_bytes() == copy.to_bytes()
assert interrupted
"""


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs Unix signals")
@pytest.mark.parametrize("kind", ["StreamingNB", "NaiveBayes"])
def test_real_signals_at_random_moments(kind, request):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, kind],
        cwd=request.config.rootpath / "tests",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
