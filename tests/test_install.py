"""Installed outside the checkout, with only the declared dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv"]


@pytest.mark.install
def test_the_demo_runs_from_a_wheel_and_from_git(tmp_path):
    def run(*command):
        # One cache and one place for both installs, so that the second need not compile.
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done

    run(*UV, "build", ROOT, "--out-dir", tmp_path)
    run(*UV, "venv", "--python", sys.executable, "env")
    said = []
    for package in next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}":
        run(*UV, "pip", "install", "--python", "env", "--reinstall-package", "nbstream", package)
        done = run(tmp_path / "env" / "bin" / "nbstream", "demo")
        assert "Signal selected" in done.stdout
        said.append(done.stderr)
    assert "Compiling" in said[0]
