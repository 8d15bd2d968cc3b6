"""Keeping compiled kernels on disk.

numba's own cache will not do. It watches only the kernel's file, and ours take steps from other
files. It does not read a folder that it cannot write. And it numbers a kernel's variants in an
index, which two processes that compile at once can leave pointing at the wrong code.
"""

import contextlib
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize, sigutils
from numba.misc.appdirs import AppDirs

PACKAGE = Path(__file__).parents[1]
BESIDE_PACKAGE = PACKAGE / "__pycache__" / "kernels"
_IMPORT = re.compile(rb"^from nbstream\.?([\w.]*) import ([\w, ]*?)(?: as \w+)?\(?$", re.MULTILINE)


def compiled_sources() -> dict[Path, bytes]:
    """Every file that defines a kernel, and all that those import: a constant may come from any."""
    sources = {path: path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))}
    wanted = [path for path, source in sources.items() if b"nbstream._native.jit" in source]
    for path in wanted:  # The list grows as imports are found.
        for module, names in _IMPORT.findall(sources[path]):
            home = PACKAGE.joinpath(*module.decode().split("."))
            files = home.with_suffix(".py"), *(home / f"{n}.py" for n in names.decode().split(", "))
            wanted += [file for file in files if file in sources and file not in wanted]
    return {path: sources[path] for path in sorted(wanted)}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


FINGERPRINT = _digest(b"".join(compiled_sources().values()))


def folders() -> list[Path]:
    """Where kernels are looked for, in order. A new one goes to the first that can be written."""
    chosen = numba.config.CACHE_DIR
    shared = Path(chosen, "nbstream") if chosen else BESIDE_PACKAGE
    own = Path(AppDirs("nbstream", appauthor=False).user_cache_dir, "kernels")
    return [shared, own] if own.is_absolute() else [shared]  # An account may have no home.


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """A file for each variant of one kernel, named after all that its machine code depends on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._kernel = f"{function.__module__}.{function.__name__}"

    def _file_name(self, signature: Any, context: Any) -> str:
        tools = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        target = context.codegen().magic_tuple(), bool(numba.config.BOUNDSCHECK)
        variant = _digest(repr((tools, target, str(signature))).encode())
        return f"{FINGERPRINT}-{self._kernel}-{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel for these types, or None."""
        context.refresh()
        types = sigutils.normalize_signature(signature)[0]
        for folder in folders():
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                content = (folder / self._file_name(types, context)).read_bytes()
                saved_types, parts = pickle.loads(content)
                if saved_types == types:  # Two types can have one name.
                    return compiler.CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """With nowhere to write, the next process compiles again."""
        if result.library.has_dynamic_globals:  # Addresses, which hold in this process only.
            return
        types = sigutils.normalize_signature(signature)[0]
        content = serialize.dumps((types, result._reduce()))
        for folder in folders():
            with contextlib.suppress(OSError):
                _write(folder / self._file_name(types, result.target_context), content)
                return


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if path.parent == BESIDE_PACKAGE:  # Any other folder may serve other versions too.
        for file in path.parent.iterdir():
            if not file.name.startswith(FINGERPRINT):
                file.unlink(missing_ok=True)
