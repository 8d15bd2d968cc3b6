import hashlib
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from streams import MARKS, error, mixed, saved

from nbstream import ModelFileError, NaiveBayes, StreamingNB, from_bytes, load
from nbstream.storage import container

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def model():
    model = StreamingNB(window=64, **MARKS)
    model.learn_many(*mixed(300))
    return model


def test_format_1_opens_whole():
    """The fixture stands for users' files. Never write it again: add one for a new format."""
    model = load(FIXTURES / "streaming-format-1.nbs")
    expected = json.loads((FIXTURES / "streaming-format-1.json").read_text())
    assert (model.records, model.text) == (300, ["note"])
    assert model.selected == expected["selected"]
    assert len(model.swaps) == expected["swaps"]
    # It now answers without its recent tables, so its answers are close but not the same.
    found = model.predict_proba_many(expected["X"])[model.classes]
    np.testing.assert_allclose(found, expected["proba"], atol=0.01)
    X, y = mixed(300, seed=1)
    assert error(model.predict_learn_many(X, y), y) < 0.2


def test_the_textbook_models_format_1_opens_whole():
    X, y = mixed(300)
    expected = NaiveBayes(**MARKS)
    expected.learn_many(X, y)
    found = load(FIXTURES / "textbook-format-1.nbs").predict_learn_many(X, y)
    np.testing.assert_allclose(found, expected.predict_learn_many(X, y))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:5], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:], "damaged"),
        (lambda content: b"label,text\n", "not an nbstream model"),
        (lambda content: pickle.dumps({}), "not an nbstream model"),
    ],
)
def test_a_cut_or_foreign_file_is_named_as_such(model, tmp_path, damage, message):
    (tmp_path / "bad.nbs").write_bytes(damage(saved(model, tmp_path)))
    with pytest.raises(ModelFileError, match=f"bad.nbs.*{message}"):
        load(tmp_path / "bad.nbs")


def test_a_name_that_cannot_be_read_is_found_on_loading(model):
    kind, facts, arrays = container.decode(model.to_bytes())
    arrays["model.entry.names"] = np.full_like(arrays["model.entry.names"], 0xC1)
    with pytest.raises(ModelFileError, match="not a valid model"):
        from_bytes(bytes(container.encode(kind, facts, arrays)))


def test_a_later_format_asks_for_an_upgrade(model, tmp_path):
    content = bytearray(saved(model, tmp_path)[:-32])
    content[12] = 99
    (tmp_path / "new.nbs").write_bytes(content + hashlib.sha256(content).digest())
    with pytest.raises(ModelFileError, match=r"version 99.*upgrade"):
        load(tmp_path / "new.nbs")


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_kill_during_save_leaves_the_old_file_whole(model, tmp_path, step):
    before = saved(model, tmp_path)
    program = f"""
import os, nbstream
model = nbstream.load("snapshot.nbs")
model.learn_one({{}}, "another")
os.{step} = lambda *_: os.kill(os.getpid(), 9)
model.save("snapshot.nbs")
"""
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert (tmp_path / "snapshot.nbs").read_bytes() == before


def test_saving_keeps_a_private_file_private(model, tmp_path):
    saved(model, tmp_path)
    os.chmod(tmp_path / "snapshot.nbs", 0o600)
    saved(model, tmp_path)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]
