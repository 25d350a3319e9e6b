"""Checks a request against the TypedDicts with which the OpenAI and Anthropic SDKs describe it."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin, get_type_hints

from testkit.provider.wire import Rejected, require

# The SDK marks these as required, since a reply always has them. OpenAI's own clients leave them out of requests.
_OPTIONAL = {"annotations", "detail", "id", "status", "strict"}


def conform(value, kind, path="$"):
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if kind in (object, Any):
        return
    if origin in (Required, Annotated):
        conform(value, arguments[0], path)
    elif origin in (Union, UnionType):
        _conform_to_one(value, arguments, path)
    elif origin is Literal:
        require(value in arguments, f"{path}: {value!r:.60} is not one of {arguments}.")
    elif hasattr(origin, "__required_keys__"):
        require(isinstance(value, dict), f"{path}: expected an object.")
        fields = _fields(origin)
        for name, field in fields.items():
            needed = get_origin(field) is Required and name not in _OPTIONAL
            require(name in value or not needed, f"{path}.{name}: missing required parameter.")
        for name, item in value.items():
            require(name in fields, f"{path}.{name}: unknown parameter.")
            if item is not None or get_origin(fields[name]) is Required:
                conform(item, fields[name], f"{path}.{name}")
    elif arguments and issubclass(origin, Mapping):
        require(isinstance(value, dict), f"{path}: expected an object.")
        for name, item in value.items():
            conform(item, arguments[1], f"{path}.{name}")
    elif arguments:
        require(isinstance(value, list), f"{path}: expected an array.")
        for index, item in enumerate(value):
            conform(item, arguments[0], f"{path}[{index}]")
    else:
        require(isinstance(value, (int, float) if kind is float else kind), f"{path}: expected {kind.__name__}.")


def _conform_to_one(value, kinds, path):
    """The reason that is given is that of the member which got furthest."""
    reasons = []
    for kind in kinds:
        try:
            return conform(value, kind, path)
        except Rejected as rejected:
            reasons.append((_has_tag_of(value, kind), str(rejected).partition(":")[0].count("."), str(rejected)))
    raise Rejected(max(reasons)[-1])


def _has_tag_of(value, kind):
    if not (isinstance(value, dict) and hasattr(kind, "__required_keys__")):
        return False
    return all(repr(value[tag]) in repr(_fields(kind).get(tag)) for tag in ("type", "role", "stream") if tag in value)


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)
