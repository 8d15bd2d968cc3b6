"""The model file: a signature, a version, a MessagePack body and a SHA-256 of all three."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from nbstream.arrays import Array
from nbstream.errors import ModelFileError

FORMAT_VERSION = 2
_SIGNATURE = b"\x89NBSTREAM\r\n\x1a"
_BODY = len(_SIGNATURE) + 4
_DIGEST = hashlib.sha256().digest_size


class _Stored(msgspec.Struct):
    dtype: str
    shape: list[int]
    data: memoryview


class _Body(msgspec.Struct):
    model: str
    facts: dict[str, Any]
    arrays: dict[str, _Stored]


def _store(array: Array) -> _Stored:
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return _Stored(array.dtype.str, list(array.shape), array.reshape(-1).view(np.uint8).data)


def encode(model: str, facts: dict[str, Any], arrays: dict[str, Array]) -> bytearray:
    content = bytearray(_SIGNATURE + FORMAT_VERSION.to_bytes(4, "little"))
    body = _Body(model, facts, {name: _store(array) for name, array in arrays.items()})
    msgspec.msgpack.Encoder().encode_into(body, content, _BODY)
    content += hashlib.sha256(content).digest()
    return content


def _check_signature(start: bytes) -> None:
    if not start:
        raise ModelFileError("it is empty")
    if not _SIGNATURE.startswith(start[: len(_SIGNATURE)]):
        raise ModelFileError("it is not an nbstream model file")


def version_of(content: bytes) -> int:
    return int.from_bytes(content[len(_SIGNATURE) : _BODY], "little")


def decode(content: bytes) -> tuple[str, dict[str, Any], dict[str, Array]]:
    """The kind of model, its facts, and read-only views of its arrays."""
    _check_signature(content)
    signed = memoryview(content)[:-_DIGEST]
    if hashlib.sha256(signed).digest() != content[-_DIGEST:]:
        raise ModelFileError("it is cut short or damaged (its checksum does not match)")
    if not 1 <= (version := version_of(content)) <= FORMAT_VERSION:
        raise ModelFileError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade nbstream"
        )
    with expecting_sound_content():
        body = msgspec.msgpack.decode(signed[_BODY:], type=_Body)
        arrays = {
            name: np.frombuffer(stored.data, stored.dtype).reshape(stored.shape)
            for name, stored in body.arrays.items()
        }
    return body.model, body.facts, arrays


@contextmanager
def expecting_sound_content(*more: type[Exception]) -> Iterator[None]:
    """A right checksum shows that a file is whole, not that nbstream wrote it."""
    faults: tuple[type[Exception], ...] = (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        MemoryError,
        OverflowError,
        msgspec.DecodeError,
        *more,
    )
    try:
        yield
    except faults as error:
        raise ModelFileError(f"its contents are not a valid model ({error})") from None


def read(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        start = file.read(len(_SIGNATURE))
        _check_signature(start)  # Before a huge file of something else is read whole.
        return start + file.read()
