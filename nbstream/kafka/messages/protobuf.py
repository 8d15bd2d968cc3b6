"""Protobuf messages as dicts, with classes made from a registry's schemas."""

import base64
import datetime
import io
import tempfile
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry.common.protobuf import _init_pool
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

from nbstream.errors import InputError


def _compiled(text: str, imports: list[Any]) -> Any:
    with tempfile.TemporaryDirectory() as name:
        source, known, output = (Path(name, file) for file in ("schema.proto", "known", "output"))
        source.write_text(text, "utf-8")
        known.write_bytes(descriptor_pb2.FileDescriptorSet(file=imports).SerializeToString())
        paths = [f"-I{name}", f"-I{resources.files('grpc_tools') / '_proto'}"]
        if protoc.main(
            ["protoc", *paths, f"--descriptor_set_in={known}", f"-o{output}", str(source)]
        ):
            raise InputError("protoc cannot compile the message's schema")
        return descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file[0]


def _last_file(texts: dict[str, str]) -> Any:
    """Confluent's registry gives a compiled schema in base 64, and Apicurio's gives its source."""
    pool, files = descriptor_pool.DescriptorPool(), list[Any]()
    _init_pool(pool)  # The types that producers use without registering them.
    for name, text in texts.items():
        if name.startswith(("google/protobuf/", "google/type/", "confluent/")):
            continue
        if ";" in text or "{" in text:
            files.append(_compiled(text, files))
        else:
            files.append(descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text)))
        files[-1].name = name
        pool.Add(files[-1])
    return pool.FindFileByName(files[-1].name)


def _plain(field: Any, value: Any) -> Any:
    if field.enum_type:
        named = field.enum_type.values_by_number.get(value)
        return named.name if named else str(value)
    return _as_dict(value) if field.message_type else value


def _as_dict(message: Any) -> Any:
    """Unlike `MessageToDict`, this leaves 64-bit numbers as numbers."""
    kind = message.DESCRIPTOR
    if kind.full_name == "google.protobuf.Timestamp":
        return message.ToDatetime(datetime.UTC)
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    if kind.file.name == "google/protobuf/struct.proto":
        return json_format.MessageToDict(message)
    record: dict[str, Any] = {}
    for field in kind.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            record[field.name] = {str(key): _plain(inner, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            record[field.name] = [_plain(field, each) for each in value]
        elif not field.has_presence or message.HasField(field.name):
            record[field.name] = _plain(field, value)
    return record


def reader(texts: dict[str, str]) -> Callable[[bytes], Any]:
    """Reads what follows the last schema's id: the indexes of a message type, and a message."""
    file = _last_file(texts)

    def read(content: bytes) -> Any:
        stream = io.BytesIO(content)
        outer, *inner = SchemaId._read_index_array(stream)
        kind = list(file.message_types_by_name.values())[outer]
        for index in inner:
            kind = kind.nested_types[index]
        return _as_dict(message_factory.GetMessageClass(kind).FromString(stream.read()))

    return read


def writer(text: str) -> Callable[[dict[str, Any]], bytes]:
    """Writes a dict as the schema's only message type, after the index that says so."""
    (kind,) = _last_file({"prediction.proto": text}).message_types_by_name.values()
    make = message_factory.GetMessageClass(kind)
    return lambda record: b"\0" + make(**record).SerializeToString()
