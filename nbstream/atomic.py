"""Writing a file so that neither a failure, a kill nor a second writer loses what it held."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def _beside(target: Path, suffix: str) -> Path:
    return target.with_name(f".{target.name[:100]}.{suffix}")


def _is_special(path: str | os.PathLike[str]) -> bool:
    """Whether it is a pipe or a device, which can be written to but not replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def _copy_access(old: os.stat_result, descriptor: int) -> None:
    """Only root may give a file away, but its owner may choose among their own groups."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    # What the old group was allowed must not pass to another one.
    same_group = os.fstat(descriptor).st_gid == old.st_gid
    os.fchmod(descriptor, mode if same_group else mode & ~0o070 | (mode & 0o007) << 3)


@contextmanager
def replacing(path: str | os.PathLike[str], private: bool = False) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` only once it is whole and on disk.

    It keeps the old file's owner and mode. If there was none, a `private` file is readable by
    its owner alone, and any other follows the umask.
    """
    if _is_special(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    partial = _beside(target, f"{secrets.token_hex(4)}.partial")
    old = target.stat() if target.exists() else None
    mode = 0o600 if private or old else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old and os.name == "posix":
                _copy_access(old, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(
    path: str | os.PathLike[str], on_wait: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Keeps other writers of `path` waiting. Hold it from before loading until after saving.

    `on_wait` is called if another process has the lock. Readers need none.
    """
    from filelock import FileLock, Timeout

    if _is_special(path):
        yield
        return
    # The file is empty, and every account that may write the model must be able to open it.
    lock = FileLock(_beside(Path(path).resolve(), "lock"), mode=0o666)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
