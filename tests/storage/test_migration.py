"""Model files of format 1. The fixtures stand for users' files, so are never written again.

Both learnt `mixed(3000, classes=2)` with `window=400`, one of them sorted by label.
"""

from pathlib import Path

import numpy as np
import pytest
from streams import error, mixed

from nbstream import StreamingNB, from_bytes, load
from nbstream.storage import container

FIXTURES = Path(__file__).parents[1] / "fixtures"
X, Y = mixed(3000, seed=1, classes=2)


def log_loss(proba):
    return -np.log(proba.to_numpy()[np.arange(len(Y)), proba.columns.get_indexer(Y)]).mean()


def test_it_keeps_its_counts_and_answers_as_well_as_before():
    path = FIXTURES / "streaming-pairs-format-1.nbs"
    model, old = load(path, StreamingNB), container.decode(path.read_bytes())[2]
    new = container.decode(model.to_bytes())[2]
    is_value = old["vocabulary.entries.kind"] > 0
    assert (new["model.counts"][is_value, :, 0] == old["tables.counts"][is_value, :, 0]).all()
    assert len(new["sample.label"]) == len(old["window.proba"]) + len(old["reservoir.proba"])
    assert (model.records, model.window, model.pairs) == (3000, 400, [("size", "colour")])
    # The release that wrote it had an error of 0.017 and a log-loss of 0.0419.
    assert error(model.predict_proba_many(X), Y) <= 0.017
    assert log_loss(model.predict_proba_many(X)) <= 0.0419


def test_one_that_learnt_sorted_input_is_mended():
    # The release that wrote it had an error of 0.47.
    assert error(load(FIXTURES / "streaming-sorted-format-1.nbs").predict_proba_many(X), Y) < 0.1


@pytest.mark.parametrize("name", ["pairs", "sorted"])
def test_it_goes_on_learning_and_saves_as_format_2(name):
    model = load(FIXTURES / f"streaming-{name}-format-1.nbs")
    model.learn_many(*mixed(3000, seed=2, classes=2))
    assert container.version_of(model.to_bytes()) == 2
    assert error(from_bytes(model.to_bytes()).predict_proba_many(X), Y) < 0.025
