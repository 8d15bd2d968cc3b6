"""Avro, Protobuf and JSON Schema in Confluent's wire format: a zero, a schema's id, the record."""

import io
from collections.abc import Callable
from typing import Any

import msgspec

from nbstream.errors import InputError
from nbstream.kafka.messages.hooks import Retry
from nbstream.kafka.settings import Settings

_HEADER = 5
_NOT_FOUND = (
    40401,
    40402,
    40403,
)  # A subject, a version or a schema. A wrong URL gives none of these.
_decode_json = msgspec.json.Decoder().decode
_AVRO_PREDICTION = {
    "type": "record",
    "name": "nbstream.Prediction",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "prediction", "type": ["null", "string"]},
        {"name": "probabilities", "type": {"type": "map", "values": "double"}},
        {"name": "model_version", "type": "long"},
        {"name": "model_name", "type": "string"},
    ],
}
_JSON_PREDICTION = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "nbstream.Prediction",
    "type": "object",
    "properties": {
        "id": {"type": "string"},
        "prediction": {"type": ["null", "string"]},
        "probabilities": {"type": "object", "additionalProperties": {"type": "number"}},
        "model_version": {"type": "integer"},
        "model_name": {"type": "string"},
    },
}
_PROTOBUF_PREDICTION = """syntax = "proto3";
package nbstream;

message Prediction {
  string id = 1;
  optional string prediction = 2;
  map<string, double> probabilities = 3;
  int64 model_version = 4;
  string model_name = 5;
}
"""


class Registry:
    """A schema registry, through Confluent's client. When it fails to answer, `Retry` is raised.

    Each message is read with the schema that it was written with, so schemas may evolve freely.
    The schemas come from that client, and the records are read by fastavro or protobuf
    directly, which is several times quicker than its deserializers.
    """

    def __init__(self, settings: Settings) -> None:
        if not settings.schema_registry:
            raise InputError("a format other than json needs schema_registry=URL")
        try:
            import fastavro
            from confluent_kafka import schema_registry

            from nbstream.kafka.messages import protobuf
        except ModuleNotFoundError as error:
            raise InputError(
                f"{error.name} is not installed; it comes with the extra [registry]"
            ) from None
        self._avro: Any = fastavro
        self._library: Any = schema_registry
        self._protobuf, self._settings = protobuf, settings
        # One attempt at a time, since the caller retries and must stay able to stop.
        config: dict[str, Any] = {"url": settings.schema_registry, "timeout": 5, "max.retries": 0}
        for name, value in settings.registry_properties.items():
            is_number = name in ("timeout", "max.retries") or name.endswith((".ms", ".sec"))
            config[name] = int(value) if is_number and str(value).isdecimal() else value
        try:
            self._client = self._library.SchemaRegistryClient(config)
        except (ValueError, TypeError, OSError) as error:
            raise InputError(
                settings.without_secrets(f"bad schema registry settings: {error}")
            ) from None
        self._readers: dict[bytes, Callable[[bytes], Any]] = {}

    def _ask(self, question: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return question(*arguments, **options)
        except Exception as error:  # It passes on its HTTP library's errors as they are.
            if getattr(error, "error_code", None) in _NOT_FOUND:
                raise InputError(f"the registry has no schema {arguments[0]}") from None
            where = self._settings.schema_registry
            reason = f"the schema registry at {where} failed: {type(error).__name__}: {error}"
            raise Retry(self._settings.without_secrets(reason)) from None

    def parse(self, payload: bytes) -> Any:
        """The record in a message. One that does not start with a zero is plain JSON."""
        if payload[0]:
            return _decode_json(payload)
        if (read := self._readers.get(header := payload[:_HEADER])) is None:
            if len(header) < _HEADER or header[1] > 127:
                raise InputError("the payload does not start with a schema's id")
            read = self._readers[header] = self._reader(int.from_bytes(header))
        return read(payload[_HEADER:])

    def _with_references(self, schema: Any, name: str, **options: str) -> dict[str, str]:
        """The texts of a schema and of all that it refers to, each after those that it needs."""
        texts: dict[str, str] = {}
        for each in schema.references or ():
            found = self._ask(self._client.get_version, each.subject, each.version, True, **options)
            texts |= self._with_references(found.schema, each.name, **options)
        return texts | {name: schema.schema_str}

    def _reader(self, schema_id: int) -> Callable[[bytes], Any]:
        options = {"fmt": "serialized"} if self._settings.format == "protobuf" else {}
        schema = self._ask(self._client.get_schema, schema_id, **options)
        if schema.schema_type == "JSON":
            return _decode_json
        texts = self._with_references(schema, "nbstream-message.proto", **options)
        if schema.schema_type == "PROTOBUF":
            return self._protobuf.reader(texts)
        named: dict[str, Any] = {}
        *_, parsed = (self._avro.parse_schema(_decode_json(text), named) for text in texts.values())
        read = self._avro.schemaless_reader
        return lambda content: read(io.BytesIO(content), parsed)

    def prediction_writer(self) -> Callable[[dict[str, Any]], bytes]:
        """Register the schema of predictions, and give the function that encodes one."""
        write: Callable[[dict[str, Any]], bytes] = msgspec.json.encode
        kind, text = "JSON", msgspec.json.encode(_JSON_PREDICTION).decode()
        if self._settings.predictions_format == "protobuf":
            kind, text = "PROTOBUF", _PROTOBUF_PREDICTION
            write = self._protobuf.writer(text)
        elif self._settings.predictions_format == "avro":
            kind, text = "AVRO", msgspec.json.encode(_AVRO_PREDICTION).decode()
            parsed = self._avro.parse_schema(_AVRO_PREDICTION)

            def write(prediction: dict[str, Any]) -> bytes:
                self._avro.schemaless_writer(
                    content := io.BytesIO(), parsed, prediction, strict=True
                )
                return content.getvalue()

        subject, schema = f"{self._settings.predictions}-value", self._library.Schema(text, kind)
        header = self._ask(self._client.register_schema, subject, schema).to_bytes(_HEADER)
        return lambda prediction: header + write(prediction)
