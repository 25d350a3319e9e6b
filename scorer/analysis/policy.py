"""The policy file: the requirements that a run's owner wrote down."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from readproof.common.errors import InputError
from readproof.common.files import read_text

_Fraction = Annotated[float, Meta(ge=0, le=1)]
_Count = Annotated[int, Meta(ge=1)]
_NOT_EMPTY = Meta(min_length=1)

Severity = Literal["indeterminate", "fail", "ignore"]


class PolicyError(InputError):
    """A policy that cannot be used. `code` is the word that CI jobs know this kind of error by."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Strict(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of the policy file, in which an unknown key is an error."""


class PassRate(_Strict, frozen=True):
    """The rule that enough of the cases pass."""

    threshold: _Fraction
    denominator: Literal["all", "graded", "graded_with_partial"] = "all"


class RequiredChecks(_Strict, frozen=True):
    """The rule that some checks pass in every case, or in every case of some groups."""

    names: Annotated[tuple[str, ...], _NOT_EMPTY]
    groups: tuple[str, ...] | UnsetType = UNSET
    on_unmeasured: Severity = "indeterminate"


class CheckRate(_Strict, frozen=True):
    """The rule that one check passes often enough."""

    name: str
    threshold: _Fraction
    minimum_measured: _Count = 1


class NoRegression(_Strict, frozen=True):
    """The rule that nothing got worse since the baseline run."""

    on_inconclusive: Severity = "indeterminate"
    on_missing_cases: Severity = "indeterminate"
    allow_corpus_drift: bool = False


class Requirements(_Strict, frozen=True):
    """The rules of a policy, of which there is at least one."""

    minimum_cases: _Count | UnsetType = UNSET
    maximum_status_rate: Annotated[dict[Literal["FAIL", "PARTIAL", "BLOCKED", "ERROR"], _Fraction], _NOT_EMPTY] = {}
    minimum_pass_rate: PassRate | UnsetType = UNSET
    required_checks: Annotated[tuple[RequiredChecks, ...], _NOT_EMPTY] = ()
    check_minimum_rate: Annotated[tuple[CheckRate, ...], _NOT_EMPTY] = ()
    no_regression: NoRegression | UnsetType = UNSET

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self)):
            raise ValueError("There is no rule")


class _Policy(_Strict, frozen=True):
    """The whole policy file."""

    schema_version: Annotated[float, Meta(ge=1, le=1)]
    kind: Literal["harness"]
    requirements: Requirements


def read_policy(path: Path) -> Requirements:
    if path.suffix.lower() in (".yaml", ".yml"):
        raise PolicyError("unsupported_policy_format", f"{path}: a policy is JSON, not YAML")
    try:
        document = json.loads(read_text(path), object_pairs_hook=_without_repeats)
        return msgspec.convert(document, _Policy).requirements
    except InputError as error:
        raise PolicyError("unreadable_policy", str(error)) from None
    except json.JSONDecodeError as error:
        raise PolicyError("unreadable_policy", f"{path} is not JSON: {error}") from None
    except RecursionError:
        raise PolicyError("unreadable_policy", f"{path} is nested too deeply") from None
    except ValueError as error:
        raise PolicyError("invalid_policy", f"{path}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"The key `{key}` is repeated")
    return dict(pairs)
