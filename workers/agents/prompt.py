"""What a model is told about its actions. Help and schema are made from the actions, so they cannot drift."""

import json
from collections.abc import Collection
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import inspect

from readproof.journal.steps import HEIGHT, WIDTH, Action, Point, actions_offered

T = TypeVar("T")

_ACTIONS = [info for action in get_args(Action) if isinstance(info := inspect.type_info(action), inspect.StructType)]
_USUAL = tuple(actions_offered(on_dom=True, vision=False))


def _field_schema(kind: inspect.Type) -> dict[str, Any]:
    if isinstance(kind, inspect.LiteralType):
        return {"type": "string", "enum": list(kind.values)}
    return {"type": "integer" if isinstance(kind, inspect.IntType) else "string"}


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """In the subset of JSON Schema that all three providers take."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _action_schema(action: inspect.StructType) -> dict[str, Any]:
    tag = {str(action.tag_field): {"type": "string", "enum": [action.tag]}}
    return object_schema(tag | {field.name: _field_schema(field.type) for field in action.fields})


def _action_help(action: inspect.StructType) -> str:
    def example(kind: inspect.Type) -> str:
        if isinstance(kind, inspect.LiteralType):
            return " or ".join(msgspec.json.encode(value).decode() for value in kind.values)
        return "NUMBER" if isinstance(kind, inspect.IntType) else '"..."'

    fields = [f'"{action.tag_field}": "{action.tag}"', *(f'"{f.name}": {example(f.type)}' for f in action.fields)]
    return f"{{{', '.join(fields)}}}  {action.cls.__doc__}"


def reply_schema(actions: Collection[type] = _USUAL) -> dict[str, Any]:
    schemas = [_action_schema(action) for action in _ACTIONS if action.cls in actions]
    listed = {"type": "array", "items": {"anyOf": schemas}, "minItems": 1}
    return object_schema({"reason": {"type": "string"}, "actions": listed})


def action_help(actions: Collection[type]) -> str:
    return "\n".join(_action_help(action) for action in _ACTIONS if action.cls in actions)


def preamble(actions: Collection[type] = _USUAL, size: tuple[int, int] = (WIDTH, HEIGHT)) -> str:
    picture = ", and a picture of it, {} by {}".format(*size) if Point in actions else ""
    return f"""\
You carry out a task in an app. Each turn shows the task, your latest steps, and the screen: its text and its \
numbered controls{picture}. Earlier turns keep only what was new on their screens.

Reply with one JSON object: {{"reason": "...", "actions": [ACTION]}}. The reason says in a few words what the task \
needs next. ACTION is one of:
{action_help(actions)}

To fill in a form and save it, list several actions on the controls of this screen. They are taken in order, and the \
rest are dropped if one fails or the screen changes. Send "done" alone, once you have seen what your actions led to.

Your standing instructions:
"""


def parse_reply(text: str, kind: type[T]) -> T:
    """Without a schema, models wrap the object in a code fence or in prose, or think aloud first."""
    text = text.rpartition("</think>")[2]
    if "{" not in text:
        raise ValueError("it holds no JSON")
    try:
        document = json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        return msgspec.json.decode(json.dumps(document, ensure_ascii=False).encode(errors="replace"), type=kind)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or error.pos >= len(text.rstrip()):
            raise ValueError("it stops before its end, perhaps at the output limit, so be briefer") from None
        raise
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
