"""What a model is told about its actions. Help and schema are made from the actions, so they cannot drift."""

import json
from collections.abc import Collection, Sequence
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import inspect

from readproof.journal.steps import HEIGHT, WIDTH, Action, Call, Point, Type, actions_offered, name_of
from readproof.workers.agents.base import Procedure

T = TypeVar("T")

_ACTIONS = [info for action in get_args(Action) if isinstance(info := inspect.type_info(action), inspect.StructType)]
_USUAL = tuple(actions_offered(on_dom=True, vision=False))
_SEVERAL = """\
To fill in a form and save it, list several actions on the controls of this screen. They are taken in order, and the \
rest are dropped if one fails or the screen changes. """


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


def arguments_schema(procedure: Procedure) -> dict[str, Any]:
    def schema(description: str, options: Sequence[str]) -> dict[str, Any]:
        given = {"description": description, "enum": list(options)}
        return {"type": "string"} | {key: value for key, value in given.items() if value}

    return object_schema({one.name: schema(one.description, one.options) for one in procedure.parameters})


def _call_schema(procedure: Procedure) -> dict[str, Any]:
    fixed = {"do": name_of(Call), "procedure": procedure.name}
    head = {key: {"type": "string", "enum": [value]} for key, value in fixed.items()}
    # Gemini refuses an object that has no properties.
    return object_schema(head | ({"arguments": arguments_schema(procedure)} if procedure.parameters else {}))


def _call_help(procedure: Procedure) -> str:
    def example(options: Sequence[str]) -> str:
        return " or ".join(msgspec.json.encode(option).decode() for option in options or ["..."])

    arguments = ", ".join(f'"{one.name}": {example(one.options)}' for one in procedure.parameters)
    fields = f'"do": "call", "procedure": "{procedure.name}"' + (f', "arguments": {{{arguments}}}' if arguments else "")
    described = (f"{one.name}: {one.description}" for one in procedure.parameters if one.description)
    return f"{{{fields}}}  {' '.join([procedure.description, *described])}".rstrip()


def reply_schema(actions: Collection[type] = _USUAL, procedures: Sequence[Procedure] = ()) -> dict[str, Any]:
    schemas = [_action_schema(action) for action in _ACTIONS if action.cls in actions]
    schemas += map(_call_schema, procedures)
    listed = {"type": "array", "items": {"anyOf": schemas}, "minItems": 1}
    return object_schema({"reason": {"type": "string"}, "actions": listed})


def action_help(actions: Collection[type]) -> str:
    return "\n".join(_action_help(action) for action in _ACTIONS if action.cls in actions)


def preamble(
    actions: Collection[type] = _USUAL, size: tuple[int, int] = (WIDTH, HEIGHT), procedures: Sequence[Procedure] = ()
) -> str:
    calls = "".join(f"{_call_help(procedure)}\n" for procedure in procedures)
    advice = "A call takes several steps for you, and halts where the screen does not fit them. " if calls else ""
    advice += _SEVERAL if Type in actions else ""
    picture = ", and a picture of it, {} by {}".format(*size) if Point in actions else ""
    return f"""\
You carry out a task in an app. Each turn shows the task, your latest steps, and the screen: its text and its \
numbered controls{picture}. Earlier turns keep only what was new on their screens.

Reply with one JSON object: {{"reason": "...", "actions": [ACTION]}}. The reason says in a few words what the task \
needs next. ACTION is one of:
{calls}{action_help(actions)}

{advice}Send "done" alone, once you have seen what your actions led to.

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
