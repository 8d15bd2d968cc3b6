"""What a deployment is called, where it is, and how it treats labels."""

import os
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec

from nbstream.errors import InputError

_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Count = Annotated[int, msgspec.Meta(gt=0)]
_PREFIX, _PROPERTY_PREFIX = "NBSTREAM_", "NBSTREAM_PROPERTY_"
_SECRET_WORDS = "password", "secret", "jaas", "key", "token"


class Settings(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """docs/kafka.md describes each. `properties` go to the Kafka client, and are never shown."""

    bootstrap: str = "localhost:9092"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    name: str = "nbstream"
    events: str = "events"
    labels: str = "labels"
    predictions: str = "predictions"
    models: str = ""
    dead_letters: str = ""
    partitions: _Count = 3
    id_field: str = "id"
    features_field: str = "features"
    label_field: str = "label"
    label_wait: _Positive = 86_400.0
    default_label: str | int | bool | None = None
    idle_seconds: _Positive = 30.0
    join_megabytes: _Positive = 512.0
    checkpoint_seconds: _Positive = 5.0
    max_message_bytes: _Count = 1_000_000
    metrics_port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    metrics_host: str = "127.0.0.1"
    properties: dict[str, str | int | float | bool] = {}

    @property
    def models_topic(self) -> str:
        return self.models or f"{self.name}-models"

    @property
    def dead_letter_topic(self) -> str:
        return self.dead_letters or f"{self.name}-dead-letters"

    def __repr__(self) -> str:
        shown = msgspec.structs.asdict(self) | {"properties": sorted(self.properties)}
        return f"Settings({shown})"

    def __rich_repr__(self) -> Any:
        return [(None, repr(self))]

    def without_secrets(self, text: object) -> str:
        cleaned = str(text)
        for name, value in self.properties.items():
            if value != "" and any(word in name.lower() for word in _SECRET_WORDS):
                cleaned = cleaned.replace(str(value), "[hidden]")
        return cleaned

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, **options: Any) -> Self:
        """From a TOML file, then the environment, then any options that are not None."""
        layers = [_from_file(path) if path else {}, _from_environment(), options]
        merged = {
            name: value for layer in layers for name, value in layer.items() if value is not None
        }
        try:
            merged["properties"] = {
                name: value
                for layer in layers
                for name, value in _dotted(layer.get("properties") or {})
            }
            return msgspec.convert(merged, cls, strict=False)
        except (msgspec.ValidationError, AttributeError) as error:
            raise InputError(f"bad Kafka settings: {error}") from None


def _dotted(table: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    """TOML reads an unquoted `sasl.username` as a table within a table."""
    found = []
    for name, value in table.items():
        nested = isinstance(value, Mapping)
        found += _dotted(value, f"{prefix}{name}.") if nested else [(prefix + name, value)]
    return found


def _from_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return tomllib.loads(file.read())
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{os.fspath(path)} is not valid TOML: {error}") from None
    except UnicodeError:
        raise InputError(f"{os.fspath(path)} is not UTF-8, which TOML must be") from None


def _from_environment() -> dict[str, Any]:
    found: dict[str, Any] = {
        name: os.environ.get(_PREFIX + name.upper()) for name in Settings.__struct_fields__
    }
    found["properties"] = {
        name.removeprefix(_PROPERTY_PREFIX).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(_PROPERTY_PREFIX)
    }
    return found
