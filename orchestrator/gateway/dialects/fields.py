"""What each string in a provider's JSON is. The four formats give their fields much the same names.

A field that is not known here holds text, so whatever a provider adds later is scrubbed and counted.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Literal

import msgspec

from readproof.orchestrator.gateway.dialects.documents import Json, string

# `arguments` is JSON in a string, and `number` an integer in data. `thinking` may be signed. `opaque` is an id, a
# signature or ciphertext, and `setting` a word that the API defines.
Kind = Literal["text", "arguments", "number", "schema", "thinking", "opaque", "image", "setting"]
Change = Callable[[str, Kind], str]


class _Names:
    """A set of fields' names, given by a pattern. It remembers its answers, since every request has the same names."""

    def __init__(self, pattern: str) -> None:
        self.has = lru_cache(maxsize=4096)(re.compile(pattern).fullmatch)


# All names are in lower case and without underscores, since Gemini takes two spellings of each.
_SETTING = _Names(
    r"type|role|model|object|status|detail|name|namespace|toolsetname|phase|mediatype|(response)?mimetype|servicetier"
    r"|(reasoning)?effort|verbosity|truncation|include|(response)?modalities|toolchoice|functioncall|format|syntax"
    r"|execution|environment|button|speed|inferencegeo|mediaresolution|promptcacheretention|clearat|allowedcallers"
    r"|\$ref|\$schema|finishreason|stopreason|excludedpredefinedfunctions"
)
_SETTINGS = _Names(
    r"reasoning|thinking(config)?|toolchoice|toolconfig|safetysettings|cachecontrol|promptcache(options|breakpoint)"
    r"|contextmanagement|mediaresolution|transformations|computeruse"
)
_OPAQUE = _Names(
    r"(call|toolcall|tooluse|item|caller|(previous|comparison)?response|previousmessage|turn)?id"
    r"|(thought)?signature|encryptedcontent|fallbackcredittoken"
)
_SCHEMAS = _Names(r"tools?|functions|responseformat|outputformat|format|response(json)?schema")
_DATA = _Names(r"args|arguments|input|metadata|clientmetadata|partmetadata|labels|env")
_SCHEMA_DATA = _Names(r"enum|const|default|(input)?examples?|x-.*")
_THINKING = _Names(r"thinking|reasoning(content)?")
_ONE_WORD = re.compile(r"\S*")


def mapped(document: Any, change: Change) -> Any:
    """A copy of a request, a reply or an event, with `change` applied to each string.

    A schema in which nothing changes is shared with the original. In any other, `change` may be given a string twice.
    """
    return _structure(document, change, "", {}, "text")


def mapped_data(value: Any, change: Change, kind: Kind = "text") -> Any:
    """The same for JSON whose shape is its author's, in which keys and integers can be values too."""
    if isinstance(value, dict):
        return {change(key, kind): mapped_data(item, change, kind) for key, item in value.items()}
    if isinstance(value, list):
        return [mapped_data(item, change, kind) for item in value]
    if type(value) is int and kind == "text" and (changed := change(str(value), "number")) != str(value):
        return changed
    return change(value, kind) if isinstance(value, str) else value


def objects(value: Any, key: str = "") -> Iterator[tuple[str, Json]]:
    """Each object that the API defines, with the name of its field. Data and the insides of schemas are left out."""
    if isinstance(value, list):
        for item in value:
            yield from objects(item, key)
    elif isinstance(value, dict):
        yield key, value
        for name, item in value.items():
            if isinstance(item, dict | list):
                inner = _plain(name)
                if not (inner == "parameters" or inner.endswith(("schema", "examples")) or _is_data(inner, item, key)):
                    yield from objects(item, inner)


def _structure(value: Any, change: Change, key: str, parent: Json, prose: Kind) -> Any:
    if isinstance(value, str):
        return change(value, _kind(key, value, parent, prose))
    if isinstance(value, list):
        return [_structure(item, change, key, parent, prose) for item in value]
    if not isinstance(value, dict):
        return value
    if _SETTINGS.has(key):
        prose = "setting"
    elif value.get("thought") is True or string(value, "type").startswith("reasoning"):
        prose = "thinking"
    changed = {}
    for name, item in value.items():
        inner = _plain(name)
        if _is_data(inner, item, key):
            # The Codex CLI's notes on itself hold ids and times, which can look like phone numbers.
            changed[name] = mapped_data(item, change, "schema" if inner == "clientmetadata" else "text")
        elif _SCHEMAS.has(inner) and prose != "setting":
            is_same = all(change(text, kind) == text for text, kind in _strings(msgspec.json.encode(item), inner))
            changed[name] = item if is_same else _schema(item, change, inner)
        else:
            changed[name] = _structure(item, change, inner, value, prose)
    return changed


def _is_data(key: str, value: object, parent_key: str) -> bool:
    return isinstance(value, dict) and bool(_DATA.has(key) or (parent_key, key) == ("functionresponse", "response"))


def _kind(key: str, text: str, parent: Json, prose: Kind) -> Kind:
    if key in ("url", "imageurl") and text.startswith("data:image/"):
        return "image"
    if key == "data" and any(string(parent, n).startswith("image/") for n in ("media_type", "mimeType", "mime_type")):
        return "image"
    if key == "name" and parent.get("role") in ("user", "assistant", "system", "developer"):
        return "text"
    sealed = key == "data" and parent.get("type") in ("redacted_thinking", "reasoning.encrypted")
    if (sealed or _OPAQUE.has(key)) and _ONE_WORD.fullmatch(text):
        return "opaque"
    if (prose == "setting" and key != "text") or _SETTING.has(key):
        return "setting" if _ONE_WORD.fullmatch(text) else "text"
    return "arguments" if key == "arguments" else "thinking" if _THINKING.has(key) or prose != "text" else "text"


def _schema(value: Any, change: Change, key: str) -> Any:
    """In a tool's definition or a JSON schema, keywords stay as they are, but the names of properties may not."""
    if _SCHEMA_DATA.has(key):
        return mapped_data(value, change, "schema")
    if isinstance(value, list):
        return [_schema(item, change, key) for item in value]
    if isinstance(value, str):
        return change(value, "setting" if _SETTING.has(key) and _ONE_WORD.fullmatch(value) else "schema")
    if not isinstance(value, dict):
        return value
    if key == "properties":
        return {change(name, "schema"): _schema(item, change, "") for name, item in value.items()}
    return {name: _schema(item, change, "" if key == "$defs" else _plain(name)) for name, item in value.items()}


@lru_cache(maxsize=8)
def _strings(schema: bytes, key: str) -> list[tuple[str, Kind]]:
    """An agent sends the same tools and schemas with each call, and they are most of the objects in its request."""
    found: list[tuple[str, Kind]] = []

    def note(text: str, kind: Kind) -> str:
        found.append((text, kind))
        return text

    _schema(msgspec.json.decode(schema), note, key)
    return found


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return name.lower().replace("_", "")
