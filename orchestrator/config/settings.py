"""How a setting is declared. `Experiment` declares them all, and flags, help and completion are derived from that."""

from dataclasses import dataclass, replace
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct


@dataclass(frozen=True)
class Setting:
    """One setting: a field of a struct, with all that its flag and its validation need."""

    group: str
    commands: tuple[str, ...]
    text: str
    metavar: str
    unset: str
    bounds: Meta
    # Whether its flag can be given several times.
    repeatable: bool = False
    # These come from the field. `kind` is its type, without the None of an optional one.
    name: str = ""
    kind: Any = None
    optional: bool = False
    default: object = None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()

    @property
    def is_path(self) -> bool:
        return not {"DIR", "FILE", "PATH"}.isdisjoint(self.metavar.split("|"))

    def convert(self, value: object) -> Any:
        """Raises `msgspec.ValidationError` for a value of another type, or out of bounds."""
        bounded: Any = Annotated[self.kind, self.bounds]
        return msgspec.convert(value, bounded | None if self.optional else bounded)


@dataclass(frozen=True)
class Group:
    """A heading in `--help`, and the commands that take its settings as flags."""

    title: str
    commands: tuple[str, ...]

    def __call__(
        self,
        text: str,
        metavar: str = "",
        *,
        unset: str = "",
        commands: tuple[str, ...] = (),
        repeatable: bool = False,
        **bounds: Any,
    ) -> Setting:
        """Declare a setting of this group, as the second argument of its field's `Annotated`.

        `unset` says in words what a default of None means. `commands` replaces the group's, and `bounds` are
        msgspec's (`ge`, `gt`, `le`). Numbers, choices and switches need no `metavar`.
        """
        return Setting(self.title, commands or self.commands, text, metavar, unset, Meta(**bounds), repeatable)


def declared_settings(struct: type[Struct]) -> dict[str, Setting]:
    """The setting that each field of `struct` declares, in their order."""
    settings = {}
    for field in msgspec.structs.fields(struct):
        kind, declared = get_args(field.type)
        if optional := NoneType in get_args(kind):
            kind = Union[tuple(member for member in get_args(kind) if member is not NoneType)]  # noqa: UP007
        settings[field.name] = replace(declared, name=field.name, kind=kind, optional=optional, default=field.default)
    return settings
