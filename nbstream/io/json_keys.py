"""Labels as the keys of a JSON object, which can only be strings."""

from collections.abc import Hashable

import msgspec


def json_key(label: Hashable) -> str:
    return label if isinstance(label, str) else msgspec.json.encode(label).decode()
