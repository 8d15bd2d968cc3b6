import os
import signal
import subprocess
import time

import pandas as pd
import pytest
from streams import MARKS, NBSTREAM, error, mixed

from nbstream import InputError, NaiveBayes, StreamingNB, load

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("nbstream.distributed")


def test_a_frame_is_learnt_and_predicted_partition_by_partition():
    (X, y), (new, truth) = mixed(5000), mixed(1000, seed=1)
    model = StreamingNB(**MARKS)
    distributed.learn_many(model, dd.from_pandas(X.assign(label=y), npartitions=10), "label")
    assert (model.records, "label" in model.columns) == (5000, False)
    lazy = dd.from_pandas(new, npartitions=3)
    proba = distributed.predict_proba_many(model, lazy).compute()
    pd.testing.assert_frame_equal(proba, model.predict_proba_many(new), check_column_type=False)
    assert distributed.predict_many(model, lazy).compute().tolist() == list(proba.idxmax(axis=1))
    assert error(proba, truth) < 0.06


def test_series_weights_and_empty_partitions_give_the_exact_textbook_model():
    X, y = mixed(900)
    table = X.assign(label=y, weight=X.index % 3, row=X.index)
    frame, kept = dd.from_pandas(table, npartitions=9), table[300:]
    frame = frame[frame["row"] >= 300]
    model, whole = NaiveBayes(**MARKS), NaiveBayes(**MARKS)
    distributed.learn_many(model, frame[list(X)], frame["label"], frame["weight"])
    whole.learn_many(kept[list(X)], kept["label"], kept["weight"])
    pd.testing.assert_frame_equal(model.predict_proba_many(X), whole.predict_proba_many(X))


def test_a_refused_partition_leaves_the_model_unchanged():
    X, y = mixed(600)
    frame, model = dd.from_pandas(X.assign(label=y[:-1]), npartitions=3), StreamingNB(**MARKS)
    for labels, message in ("label", "label is missing"), ("y", "no column"), (y, "Dask series"):
        with pytest.raises(InputError, match=message):
            distributed.learn_many(model, frame, labels)
    assert model.records == 0


@pytest.fixture
def client():
    from distributed import Client, LocalCluster

    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False},
            **loopback,
        ) as cluster,
        Client(cluster) as own,
    ):
        yield own


def _worker_with_a_model_and_work(dask_scheduler):
    for worker in dask_scheduler.workers.values():
        if worker.processing and sum(task.nbytes > 0 for task in worker.has_what) > 1:
            return worker.address
    return None


@pytest.mark.slow
def test_a_killed_worker_loses_nothing_and_doubles_nothing(client, tmp_path):
    X, y = mixed(60_000)
    X.assign(label=y).to_csv(tmp_path / "a.csv", index=False)
    command = [*NBSTREAM, "learn", "a.csv", "--label", "label", "--text", "note", "--task-mb=0.1"]
    subprocess.run([*command, "--model", "calm.nbs"], cwd=tmp_path, check=True)
    pids, deadline = client.run(os.getpid), time.monotonic() + 300
    command += ["--model", "killed.nbs", "--scheduler", client.scheduler.address]
    with subprocess.Popen(command, cwd=tmp_path) as running:
        while not (victim := client.run_on_scheduler(_worker_with_a_model_and_work)):
            assert running.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.01)
        os.kill(pids[victim], signal.SIGKILL)
        assert running.poll() is None
        assert running.wait(300) == 0
    assert victim not in client.nthreads()
    assert load(tmp_path / "killed.nbs").records == 60_000
    assert (tmp_path / "killed.nbs").read_bytes() == (tmp_path / "calm.nbs").read_bytes()


@pytest.mark.slow
def test_frames_on_a_cluster(client):
    X, y = mixed(4000)
    frame, model = dd.from_pandas(X.assign(label=y), npartitions=10), StreamingNB(**MARKS)
    distributed.learn_many(model, frame, "label")
    assert model.records == 4000
    assert error(distributed.predict_proba_many(model, frame).compute(), y) < 0.06
