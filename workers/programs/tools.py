"""The tools that a program is offered. They are made from the actions, so the two cannot drift."""

from dataclasses import dataclass
from typing import Any

import msgspec

from readproof.workers.agents.base import Procedure
from readproof.workers.agents.prompt import arguments_schema

_REASON = {"type": "string", "description": "Why you do this, in a few words."}


@dataclass(frozen=True)
class Tool:
    """A tool as it is offered. `schema` is the JSON Schema of its arguments."""

    name: str
    description: str
    schema: dict[str, Any]


OBSERVE = Tool(
    "observe",
    "Show the screen: its text and its numbered controls. Every action also returns the next screen.",
    {"type": "object", "properties": {}},
)


@dataclass(frozen=True)
class Result:
    """The answer to a tool call."""

    text: str
    failed: bool = False
    png: bytes = b""


def as_tool(name: str, kind: type[msgspec.Struct]) -> Tool:
    schema = msgspec.json.schema_components([kind])[1][kind.__name__]
    # Some providers refuse an enumeration that names no type.
    fields = {field: {"type": "string"} | schema["properties"][field] for field in kind.__struct_fields__}
    required = [field for field in schema["required"] if field in fields]
    arguments = {"type": "object", "properties": fields | {"reason": _REASON}, "required": required}
    return Tool(name, schema["description"], arguments)


def procedure_tool(procedure: Procedure) -> Tool:
    schema = arguments_schema(procedure)
    arguments = {"type": "object", "properties": {"reason": _REASON} | schema["properties"]}
    description = f"{procedure.description} It takes several steps as one, and halts where the screen does not fit."
    return Tool(procedure.name, description.strip(), arguments | {"required": schema["required"]})
