import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from broker import Broker, what_is_missing
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("NBSTREAM_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip("the public data sets are not here; set NBSTREAM_DATA to their folder")
    return DATA


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs the command line in this process, in an empty folder."""
    from nbstream.cli.app import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nbstream", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return subprocess.CompletedProcess(arguments, stopped.value.code, *capfd.readouterr())

    return run


def require(missing):
    """Skip for want of a tool, except in CI, which must install them all."""
    if missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)


@pytest.fixture(scope="session")
def own_broker():
    """A broker that tests may pause and restart."""
    require(what_is_missing())
    with Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def broker(request):
    if address := os.environ.get("NBSTREAM_TEST_BROKER"):
        return SimpleNamespace(address=address)
    return request.getfixturevalue("own_broker")


@pytest.fixture
def deploy(broker, client):
    """Makes a `Deployment` with these settings."""
    from deployment import Deployment

    return lambda **options: Deployment(broker.address, client, **options)


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param
