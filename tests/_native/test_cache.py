"""Each test has a copy of the package, and runs one small kernel in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nbstream

PROGRAM = """
from nbstream.example import double
print(double(21), "compiled" if double.stats.cache_misses else "loaded")
"""
KERNEL = """
from nbstream._native.jit import kernel
from nbstream.factor import FACTOR

@kernel
def double(number):
    return FACTOR * number
"""


@pytest.fixture
def package(tmp_path):
    source, copy = Path(nbstream.__file__).parent, tmp_path / "site" / "nbstream"
    shutil.copytree(
        source / "_native", copy / "_native", ignore=shutil.ignore_patterns("__pycache__")
    )
    (copy / "__init__.py").touch()
    (copy / "example.py").write_text(KERNEL)
    (copy / "factor.py").write_text("FACTOR = 2")
    return copy


def run(package, **variables):
    home = package.parents[1] / "home"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    done = subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM],
        cwd=package.parent,
        env=environment | {"HOME": str(home)} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_change_to_an_imported_constant_replaces_the_kernel(package):
    assert [run(package), run(package)] == ["42 compiled", "42 loaded"]
    (package / "factor.py").write_text("FACTOR = 3")
    assert run(package) == "63 compiled"
    assert len([*package.rglob("*.nbc")]) == 1


def test_checked_code_is_kept_apart_and_a_cut_file_is_compiled_again(package):
    run(package)
    [unchecked] = package.rglob("*.nbc")
    assert run(package, NUMBA_BOUNDSCHECK="1") == "42 compiled"
    unchecked.write_bytes(unchecked.read_bytes()[:1000])
    assert run(package) == "42 compiled"
    assert len([*package.rglob("*.nbc")]) == 2


def test_kernels_go_to_the_home_folder_or_work_with_no_cache(package, tmp_path):
    # Permissions do not bind root, so a file stands where each folder would go.
    (package / "__pycache__").touch()
    assert run(package, HOME=str(package / "factor.py")) == "42 compiled"
    assert not [*tmp_path.rglob("*.nbc")]
    assert [run(package), run(package)] == ["42 compiled", "42 loaded"]
    assert [*(tmp_path / "home").rglob("*.nbc")]
