"""What an application sends: requests, the impressions that it showed, and their clicks."""

from typing import Annotated, Any

import msgspec

Attributes = dict[str, Any]
Position = Annotated[int, msgspec.Meta(ge=1)]
Propensity = Annotated[float, msgspec.Meta(gt=0, le=1)]


class Request(msgspec.Struct):
    """A user, and the items to put in order for them. Each item has an `item_id`."""

    id: str | int
    user: Attributes
    items: list[Attributes]


class Impression(msgspec.Struct):
    """An item shown to a user, with the request's id and its place and propensity in the answer."""

    id: str | int
    user: Attributes
    item: Attributes
    request: str | int | None = None
    position: Position | None = None
    propensity: Propensity | None = None


class Click(msgspec.Struct):
    """The id of an impression that was clicked."""

    id: str | int


def id_text(value: object) -> str:
    """7, 7.0 and "7" are one id, as they are to the model. A missing id is empty."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
