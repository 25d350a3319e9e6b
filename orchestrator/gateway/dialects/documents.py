"""Reading and writing a provider's JSON. A compatible server or an agent may leave anything out, or reshape it."""

import json
from base64 import urlsafe_b64decode
from typing import Any

import msgspec

from readproof.orchestrator.gateway.dialects.chat import Image

Json = dict[str, Any]


def parsed(data: bytes | str) -> Any:
    """Only the standard library reads the lone surrogates that a page or a model can produce. They become `?`."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, msgspec.DecodeError):
        return json.loads(json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace"))


def dig(value: object, *path: str | int) -> Any:
    """What is at `path`, or None."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def count(value: object, *path: str | int) -> int:
    found = dig(value, *path)
    return int(found) if type(found) in (int, float) and 0 < found < 10**12 else 0


def string(value: object, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def table(value: object, *path: str | int) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def tables(value: object, *path: str | int) -> list[Json]:
    found = dig(value, *path)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def image(media_type: str, encoded: str) -> Image:
    """It has no data if that is not base64. This decoder takes both alphabets."""
    try:
        return Image(media_type, urlsafe_b64decode(encoded + "=="))
    except ValueError:
        return Image(media_type, b"")


def given(**fields: object) -> Json:
    """Optional defaults are never sent: newer models reject some of them."""
    return {name: value for name, value in fields.items() if value is not None and value != ""}


def without(document: Json, *names: str) -> Json:
    return {name: value for name, value in document.items() if name not in names}
