"""The tables of an experiment file that hold for every task: owners, noise, codes, sensitive columns, secrets."""

import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from readproof.orchestrator.own.rows import Parameters, scalars
from readproof.orchestrator.toml_file import section
from readproof.scorer.errors import InputError
from readproof.scorer.judging.case import Noise
from readproof.scorer.secrets import SHORTEST


class _NoiseSection(Struct, frozen=True):
    insert: bool | tuple[str, ...] = False
    update: bool | tuple[str, ...] = False
    delete: bool = False


@dataclass(frozen=True)
class Rules:
    """`codes` maps a table and a column to what is stored for each label."""

    owners: dict[str, str]
    noise: tuple[Noise, ...]
    codes: dict[tuple[str, str], Parameters]
    sensitive: dict[str, tuple[str, ...]]
    secrets: dict[str, str]

    @classmethod
    def parse(cls, written: dict[str, Any], file: Path) -> "Rules":
        def entries(name: str, kind: Any) -> dict[str, Any]:
            table = section(written.get(name, {}), dict[str, object], f"{file}: {name}")
            return {key: section(value, kind, f"{file}: {name}.{key}") for key, value in sorted(table.items())}

        noise = tuple(
            Noise(table, (op,), () if columns is True else tuple(sorted(columns)))  # type: ignore[arg-type]
            for table, rule in entries("noise", _NoiseSection).items()
            for op, columns in asdict(rule).items()
            if columns
        )
        codes = {
            (table, column): scalars(labels, f"{file}: codes.{table}.{column}")
            for table, columns in entries("codes", dict[str, object]).items()
            for column, labels in columns.items()
        }
        declared = entries("secrets", str)
        for name, source in declared.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A) or source not in ("environment", "random"):
                raise InputError(
                    f'{file}: secrets.{name} must be a variable\'s name, set to "environment" or "random"; '
                    "the value itself does not belong in the file"
                )
        return cls(entries("owners", str), noise, codes, entries("sensitive", tuple[str, ...]), declared)

    def secret_values(self) -> dict[str, str]:
        return {name: _secret(name, source) for name, source in self.secrets.items()}  # type: ignore[arg-type]


def _secret(name: str, source: Literal["environment", "random"]) -> str:
    value = os.environ.get(name) or (secrets.token_hex(12) + "Aa" if source == "random" else "")
    if not value:
        raise InputError(f"the experiment needs the secret {name}: set that variable")
    if len(value) < SHORTEST or not value.isprintable():
        raise InputError(f"the secret {name} must be {SHORTEST} or more printable characters, or it cannot be hidden")
    return value
