"""What each string in a provider's JSON is. The four formats give their fields much the same names.

A field that is not known here holds text, so whatever a provider adds later is scrubbed and counted.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from readproof.orchestrator.gateway.dialects.documents import Json, string

# `arguments` is JSON in a string, and `number` an integer in data. `thinking` may be signed. `opaque` is an id, a
# signature or ciphertext, and `setting` a word that the API defines.
Kind = Literal["text", "arguments", "number", "schema", "thinking", "opaque", "image", "setting"]
Change = Callable[[str, Kind], str]


# All names are in lower case and without underscores, since Gemini takes two spellings of each.
_SETTING = re.compile(
    r"type|role|model|object|status|detail|name|namespace|toolsetname|phase|mediatype|(response)?mimetype|servicetier"
    r"|(reasoning)?effort|verbosity|truncation|include|(response)?modalities|toolchoice|functioncall|format|syntax"
    r"|execution|environment|button|speed|inferencegeo|mediaresolution|promptcacheretention|clearat|allowedcallers"
    r"|\$ref|\$schema|finishreason|stopreason|excludedpredefinedfunctions"
)
_SETTINGS = re.compile(
    r"reasoning|thinking(config)?|toolchoice|toolconfig|safetysettings|cachecontrol|promptcache(options|breakpoint)"
    r"|contextmanagement|mediaresolution|transformations|computeruse"
)
_OPAQUE = re.compile(
    r"(call|toolcall|tooluse|item|caller|(previous|comparison)?response|previousmessage|turn)?id"
    r"|(thought)?signature|encryptedcontent|fallbackcredittoken"
)
_SCHEMAS = re.compile(r"tools?|functions|responseformat|outputformat|format|response(json)?schema")
_DATA = re.compile(r"args|arguments|input|metadata|clientmetadata|partmetadata|labels|env")
_SCHEMA_DATA = re.compile(r"enum|const|default|(input)?examples?|x-.*")
_THINKING = re.compile(r"thinking|reasoning(content)?")
_ONE_WORD = re.compile(r"\S*")


class _Field(NamedTuple):
    """What a field's name says of its value. `word` is the kind of a string without spaces, if the name tells that."""

    key: str
    word: Kind | None
    holds_settings: bool
    holds_schema: bool
    holds_data: bool
    holds_thinking: bool


@lru_cache(maxsize=4096)
def _field(name: str) -> _Field:
    """It is remembered, since every request has the same names."""
    key = name.lower().replace("_", "")
    word: Kind | None = "opaque" if _OPAQUE.fullmatch(key) else "setting" if _SETTING.fullmatch(key) else None
    return _Field(key, word, *(bool(names.fullmatch(key)) for names in (_SETTINGS, _SCHEMAS, _DATA, _THINKING)))


def mapped(document: Any, change: Change) -> Any:
    """A copy of a request, a reply or an event, with `change` applied to each string.

    A schema in which nothing changes is shared with the original. In any other, `change` may be given a string twice.
    """
    return _structure(document, change, _field(""), {}, "text")


def mapped_data(value: Any, change: Change, kind: Kind = "text") -> Any:
    """The same for JSON whose shape is its author's, in which keys and integers can be values too."""
    if isinstance(value, dict):
        return {change(key, kind): mapped_data(item, change, kind) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped_data(item, change, kind) for item in value]
    if type(value) is int and kind == "text" and (changed := change(str(value), "number")) != str(value):
        return changed
    return change(value, kind) if isinstance(value, str) else value


def objects(value: Any) -> list[tuple[str, Json]]:
    """Each object that the API defines, with the name of its field. Data and the insides of schemas are left out."""
    found: list[tuple[str, Json]] = []
    _add_objects(value, "", found)
    return found


def _add_objects(value: Any, key: str, found: list[tuple[str, Json]]) -> None:
    if isinstance(value, list):
        for item in value:
            _add_objects(item, key, found)
    elif isinstance(value, dict):
        found.append((key, value))
        for name, item in value.items():
            if isinstance(item, (dict, list)):
                inner = _field(name)
                is_schema = inner.key == "parameters" or inner.key.endswith(("schema", "examples"))
                if not (is_schema or (isinstance(item, dict) and _is_data(inner, key))):
                    _add_objects(item, inner.key, found)


def _structure(value: Any, change: Change, field: _Field, parent: Json, prose: Kind) -> Any:
    if isinstance(value, str):
        return change(value, _kind(field, value, parent, prose))
    if isinstance(value, list):
        return [_structure(item, change, field, parent, prose) for item in value]
    if not isinstance(value, dict):
        return value
    if field.holds_settings:
        prose = "setting"
    elif value.get("thought") is True or (isinstance(kind := value.get("type"), str) and kind.startswith("reasoning")):
        prose = "thinking"
    changed = {}
    for name, item in value.items():
        inner = _field(name)
        if isinstance(item, dict) and _is_data(inner, field.key):
            # The Codex CLI's notes on itself hold ids and times, which can look like phone numbers.
            changed[name] = mapped_data(item, change, "schema" if inner.key == "clientmetadata" else "text")
        elif inner.holds_schema and prose != "setting":
            texts, kinds = _strings(msgspec.json.encode(item), inner.key)
            changed[name] = item if list(map(change, texts, kinds)) == texts else _schema(item, change, inner.key)
        else:
            changed[name] = _structure(item, change, inner, value, prose)
    return changed


def _is_data(field: _Field, parent_key: str) -> bool:
    """Whether an object in this field has a shape of its author's."""
    return field.holds_data or (parent_key == "functionresponse" and field.key == "response")


def _kind(field: _Field, text: str, parent: Json, prose: Kind) -> Kind:
    key, word = field.key, field.word
    if key in ("url", "imageurl") and text.startswith("data:image/"):
        return "image"
    if key == "data" and any(string(parent, n).startswith("image/") for n in ("media_type", "mimeType", "mime_type")):
        return "image"
    if key == "name" and parent.get("role") in ("user", "assistant", "system", "developer"):
        return "text"
    sealed = key == "data" and parent.get("type") in ("redacted_thinking", "reasoning.encrypted")
    if (sealed or word == "opaque") and _ONE_WORD.fullmatch(text):
        return "opaque"
    if word == "setting" or (prose == "setting" and key != "text"):
        return "setting" if _ONE_WORD.fullmatch(text) else "text"
    return "arguments" if key == "arguments" else "thinking" if field.holds_thinking or prose != "text" else "text"


def _schema(value: Any, change: Change, key: str) -> Any:
    """In a tool's definition or a JSON schema, keywords stay as they are, but the names of properties may not."""
    if _SCHEMA_DATA.fullmatch(key):
        return mapped_data(value, change, "schema")
    if isinstance(value, list):
        return [_schema(item, change, key) for item in value]
    if isinstance(value, str):
        return change(value, "setting" if _field(key).word == "setting" and _ONE_WORD.fullmatch(value) else "schema")
    if not isinstance(value, dict):
        return value
    if key == "properties":
        return {change(name, "schema"): _schema(item, change, "") for name, item in value.items()}
    return {name: _schema(item, change, "" if key == "$defs" else _field(name).key) for name, item in value.items()}


@lru_cache(maxsize=8)
def _strings(schema: bytes, key: str) -> tuple[list[str], list[Kind]]:
    """An agent sends the same tools and schemas with each call, and they are most of the objects in its request."""
    texts: list[str] = []
    kinds: list[Kind] = []

    def note(text: str, kind: Kind) -> str:
        texts.append(text)
        kinds.append(kind)
        return text

    _schema(msgspec.json.decode(schema), note, key)
    return texts, kinds
