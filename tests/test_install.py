"""Installed outside the checkout, with only the declared dependencies."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from nbstream._native import cache

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
UV = [sys.executable, "-m", "uv"]
# Permissions bind root only once it has given up the right to override them.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def install(package):
    run(*UV, "pip", "install", "--python", "env", "--reinstall-package", "nbstream", package)


def environment(home):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_", "PYTHON"))}
    return kept | {"HOME": str(home)}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The package's folder, in a new environment `env` that has installed the wheel."""
    monkeypatch.chdir(tmp_path)
    run(*UV, "build", ROOT, "--out-dir", ".")
    run(*UV, "venv", "--python", sys.executable, "env")
    install(next(tmp_path.glob("*.whl")))
    return next(tmp_path.glob("env/lib/*/site-packages/nbstream"))


def test_the_commands_run_from_a_wheel_and_from_git(package, tmp_path):
    demo, variables = ["env/bin/nbstream", "demo"], environment(tmp_path)
    with subprocess.Popen(demo, stderr=subprocess.PIPE, text=True, env=variables) as first:
        said = first.stderr.readline()
        first.terminate()
    assert "Compiling" in said
    for script in PROJECT["scripts"]:
        assert "usage" in run(f"env/bin/{script}", "--help", env=variables).stdout.lower()
    for source in None, f"git+{ROOT.as_uri()}":
        if source:
            install(source)
        if cache.BESIDE_PACKAGE.exists():  # The checkout's kernels save compiling again.
            kernels = package / "__pycache__" / "kernels"
            shutil.copytree(cache.BESIDE_PACKAGE, kernels, dirs_exist_ok=True)
        assert "Signal selected" in run(*demo, env=variables).stdout


@pytest.mark.slow
def test_compiled_kernels_serve_a_user_who_cannot_write_to_them(package, tmp_path):
    done = run("env/bin/nbstream", "compile", env=environment(tmp_path / "owner"), umask=0o077)
    kernels = package / "__pycache__" / "kernels"
    assert str(kernels) in done.stdout
    compiled = set(kernels.iterdir())
    assert {file.stat().st_mode & 0o777 for file in compiled} == {0o644}
    assert {folder.stat().st_mode & 0o777 for folder in (kernels, kernels.parent)} == {0o755}
    rows = (f'{n % 3},{n / 7},"word {n % 50}, and more",{n % 3 > 0}\n' for n in range(6000))
    Path("table.csv").write_text("kind,amount,body,label\n" + "".join(rows))
    table, user = ["table.csv", "--label", "label", "--text", "body"], tmp_path / "user"
    run("chmod", "-R", "a-w", package)
    for command in (
        ["demo"],
        ["run", *table, "--model", "model.nbs"],
        ["predict", "model.nbs", "table.csv", "--explain"],
        ["inspect", "model.nbs"],
        ["select", *table],
    ):
        run(*UNPRIVILEGED, "env/bin/nbstream", *command, env=environment(user))
    assert [file.name for file in user.rglob("*.nbc")] == []
    assert set(kernels.iterdir()) == compiled


@pytest.mark.parametrize("tool", ["mlflow", "dask[complete]", "pyspark[connect,sql]"])
def test_it_resolves_beside_the_current_release_of(tool):
    def chosen(*others):
        pins = run(*UV, "pip", "compile", "-", *others, input=tool).stdout.splitlines()
        [pin] = [pin for pin in pins if pin.startswith(f"{tool.partition('[')[0]}==")]
        return pin

    assert chosen(ROOT / "pyproject.toml") == chosen()
