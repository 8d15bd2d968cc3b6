"""What a deployment is called, where it is, and how it treats labels."""

import datetime
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

import msgspec

from nbstream.errors import InputError

_Positive = Annotated[float, msgspec.Meta(gt=0)]
_Count = Annotated[int, msgspec.Meta(gt=0)]
_Format = Literal["json", "avro", "protobuf", "json-schema"]
_PREFIX = "NBSTREAM_"
_PROPERTY_PREFIXES = {
    "properties": "NBSTREAM_PROPERTY_",
    "registry_properties": "NBSTREAM_REGISTRY_PROPERTY_",
}
_SECRET_WORDS = "password", "secret", "jaas", "key", "token", "user.info"
_URL_CREDENTIALS = re.compile(r"//([^/]*)@")


class Settings(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """A deployment's settings, each of which docs/kafka.md describes. `load` checks them.

    `properties` go to the Kafka client and `registry_properties` to the schema registry's.
    Their values are never shown.

    >>> Settings.load(name="fraud", classes="ok,fraud").models_topic
    'fraud-models'
    """

    bootstrap: str = "localhost:9092"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    name: str = "nbstream"
    events: str = "events"
    labels: str = "labels"
    predictions: str = "predictions"
    models: str = ""
    dead_letters: str = ""
    partitions: _Count = 3
    replication_factor: _Count | None = None
    start: str = ""
    format: _Format = "json"
    predictions_format: _Format = "json"
    schema_registry: str = ""
    id_field: str = "id"
    features_field: str = "features"
    label_field: str = "label"
    weight_field: str = ""
    time_field: str = ""
    label_id_field: str = ""
    label_time_field: str = ""
    ignore: list[str] = []
    classes: list[str | int | bool] = []
    label_wait: _Positive = 86_400.0
    default_label: str | int | bool | None = None
    idle_seconds: _Positive = 30.0
    state_dir: str = ""
    join_megabytes: _Positive = 512.0
    checkpoint_seconds: _Positive = 5.0
    history_days: _Positive = 7.0
    history_megabytes: _Positive = 1000.0
    max_message_bytes: _Count = 1_000_000
    metrics_port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    metrics_host: str = "127.0.0.1"
    properties: dict[str, str | int | float | bool] = {}
    registry_properties: dict[str, str | int | float | bool] = {}

    @property
    def models_topic(self) -> str:
        """The topic that holds the checkpoints."""
        return self.models or f"{self.name}-models"

    @property
    def dead_letter_topic(self) -> str:
        """The topic for messages that could not be used."""
        return self.dead_letters or f"{self.name}-dead-letters"

    @property
    def learners_group(self) -> str:
        """The consumer group that elects a learner, and records how far it has read."""
        return f"{self.name}-models-learners"

    def start_at(self) -> Literal["earliest", "latest"] | int:
        """Where a new name begins to read: at one end, or at a time in milliseconds."""
        start = self.start or str(self.properties.get("auto.offset.reset", "earliest"))
        if start in ("earliest", "smallest", "beginning"):
            return "earliest"
        if start in ("latest", "largest", "end"):
            return "latest"
        try:
            return max(0, milliseconds(datetime.datetime.fromisoformat(start)))
        except ValueError:
            raise InputError(
                "start, like auto.offset.reset, must be earliest, latest or a time such as "
                f"2026-03-01T12:00:00Z, not {start!r}"
            ) from None

    def __repr__(self) -> str:
        names = {table: sorted(getattr(self, table)) for table in _PROPERTY_PREFIXES}
        return self.without_secrets(f"Settings({msgspec.structs.asdict(self) | names})")

    def __rich_repr__(self) -> Any:
        return [(None, repr(self))]

    def secrets(self) -> list[str]:
        """The values that must never be shown."""
        logins = _URL_CREDENTIALS.findall(self.schema_registry)
        found = [*logins, *map(unquote, logins)]
        for name, value in [*self.properties.items(), *self.registry_properties.items()]:
            if any(word in name.lower() for word in _SECRET_WORDS):
                found.append(str(value))
        return list(filter(None, found))

    def without_secrets(self, text: object) -> str:
        """`str(text)`, with each of `secrets` blanked."""
        cleaned = str(text)
        for secret in self.secrets():
            cleaned = cleaned.replace(secret, "[hidden]")
        return cleaned

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        defaults: dict[str, Any] | None = None,
        **options: Any,
    ) -> Self:
        """From `defaults`, then a TOML file, the environment, and the options that are not None."""
        layers = [defaults or {}, _from_file(path) if path else {}, _from_environment(), options]
        merged = {
            name: _respelled(name, value)
            for layer in layers
            for name, value in layer.items()
            if value is not None
        }
        try:
            for table in _PROPERTY_PREFIXES:
                merged[table] = {
                    name: value
                    for layer in layers
                    for name, value in _dotted(layer.get(table) or {})
                }
            settings = msgspec.convert(merged, cls, strict=False)
        except (msgspec.ValidationError, AttributeError) as error:
            raise InputError(f"bad Kafka settings: {error}") from None
        settings.start_at()
        return settings


def milliseconds(moment: datetime.datetime) -> int:
    """Since 1970, as Kafka counts. A time with no zone is in UTC."""
    return round(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() * 1000)


def _respelled(name: str, value: Any) -> Any:
    """TOML has lists and times, where the environment and the command line have only text."""
    if name in ("ignore", "classes") and isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    if name.endswith("id_field") and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return value.isoformat() if isinstance(value, datetime.date) else value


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
    # Kubernetes sets this to an address if there is a Service called nbstream-metrics.
    if "://" in (found["metrics_port"] or ""):
        del found["metrics_port"]
    for table, prefix in _PROPERTY_PREFIXES.items():
        found[table] = {
            name.removeprefix(prefix).lower().replace("_", "."): value
            for name, value in os.environ.items()
            if name.startswith(prefix)
        }
    return found
