"""An application's own endpoint."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Route(NamedTuple):
    """A `POST` endpoint that takes and gives JSON, under the same guards as `/predict`.

    The body is checked against `request`: a dataclass, a `msgspec.Struct` or any other type that
    msgspec reads. `answer(model, request)` returns a dict, and the server adds `model_version`.
    It may run in any thread, and must not teach the model. An `InputError` from it becomes a 422.
    `summary` describes the endpoint in the OpenAPI document.
    """

    path: str
    request: Any
    answer: Callable[[Any, Any], dict[str, Any]]
    summary: str = ""
