"""`nbstream compile`. A kernel is compiled when first called, so this uses every feature."""

import contextlib
import io
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from nbstream._native import cache
from nbstream._native.calls import run
from nbstream.cli.app import app
from nbstream.cli.terminal import note
from nbstream.errors import NBStreamError
from nbstream.models.classifier import Classifier
from nbstream.models.fixed_table import select_features
from nbstream.models.loading import from_bytes
from nbstream.models.naive_bayes import NaiveBayes
from nbstream.models.reporting import overview_of
from nbstream.models.streaming import StreamingNB
from nbstream.selection.drift import drift_length
from nbstream.streaming.replay import count_in_full, refit

# Enough to fill the samples, forget values, search for pairs and split a file's text in a thread.
_ROWS, _MAX_VALUES = 12_000, 2000


def _table() -> tuple[pd.DataFrame, list[str]]:
    """Columns of each kind, and labels that depend on a pair of them."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["a", "b"], (_ROWS, 24))).add_prefix("category ")
    X["number"] = rng.normal(size=_ROWS)
    X["id"] = [f"番号{n}" for n in range(_ROWS)]
    X["body"] = [f'"Word" {n},\nw{n}x café' for n in rng.integers(_ROWS, size=_ROWS)]
    return X, np.where(X["category 0"] == X["category 1"], "same", "different").tolist()


def _exercise(model: Classifier, X: pd.DataFrame, y: list[str]) -> None:
    records = X[:100].to_dict("records")
    model.answer_many(X, y)
    model.answer_many(records, y[:100])
    model.predict_proba_many(X[:100])
    model.predict_proba_one(records[0])
    model.learn_one(records[0], y[0])
    model.explain_one(records[0])
    overview_of(model)
    from_bytes(model.to_bytes()).predict_proba_one(records[0])


def _streaming() -> None:
    X, y = _table()
    model = StreamingNB(text=["body"], max_values=_MAX_VALUES)
    _exercise(model, X, y)
    model.answer_candidates({"body": "word"}, [{"number": 1.0}])
    model.threshold(y[0], 0.1)
    run(count_in_full, model._engine.handle)
    refit(model._engine.handle, 1)  # As after a lasting change, or on opening an old file.
    paired = StreamingNB(text=["body"], pairs=[("number", "body")])
    paired.learn_many(X, y)  # Its bins move, so its pair is counted again.
    paired.learn_many(X, y[::-1])
    drift_length(paired._engine.state)


def _textbook_and_files() -> None:
    X, y = _table()
    with tempfile.TemporaryDirectory() as folder:
        file, model = f"{folder}/table.csv", f"{folder}/model.nbs"
        X.assign(label=y).to_csv(file, index=False)
        table = [file, "--label", "label", "--text", "body"]
        for command in (
            ["select", *table],
            ["run", *table, "--textbook", "--model", model],
            ["predict", model, file, "--output", f"{folder}/predictions.csv"],
        ):
            app(command, standalone_mode=False)
    textbook = NaiveBayes(text=["body"], missing=["NA"], max_values=_MAX_VALUES)
    _exercise(textbook, X, y)
    textbook.merge(textbook)
    select_features(X[["number"]].to_numpy(), y)


def _silence() -> None:
    sys.stdout = sys.stderr = io.StringIO()


def _writable_folder() -> Path:
    for folder in cache.folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    raise NBStreamError(
        f"cannot write to {cache.folders()[0]}: run this as the user who installed nbstream, "
        "or set NUMBA_CACHE_DIR to a folder that you can write to"
    )


def _let_all_read(folder: Path) -> None:
    """Python, or an earlier run, may have made some of these under a stricter umask."""
    above = [folder.parent] if folder == cache.BESIDE_PACKAGE else []
    for path in *above, folder, *folder.iterdir():
        with contextlib.suppress(OSError):  # Another user's.
            path.chmod(path.stat().st_mode | (0o555 if path.is_dir() else 0o444))


def compile_kernels() -> None:
    """Fill the cache of kernels, on two cores, and say where it is."""
    os.umask(0o022)  # Every user may read the code, and only its owner may change it.
    folder = _writable_folder()
    note("Compiling. This can take a minute.")
    with ProcessPoolExecutor(2, initializer=_silence) as pool:
        for task in [pool.submit(_streaming), pool.submit(_textbook_and_files)]:
            task.result()
    print(f"The kernels are in {folder}")
    if folder == cache.folders()[0]:
        _let_all_read(folder)
    else:
        note(f"They serve only you, because you cannot write to {cache.folders()[0]}")
