"""The table of apps that come with readproof. Nothing else outside an app's own package names it."""

from collections.abc import Callable
from dataclasses import dataclass

from readproof.mockmed.proposer import rules_for
from readproof.mockmed.tasks import MockMed


@dataclass(frozen=True)
class BuiltIn:
    """An app that comes with readproof, with its tasks and its free substitutes for a model."""

    title: str
    tasks: MockMed
    # Given trajectories as text and a proposal's focus, the rules that the scripted proposer adds.
    scripted_rules: Callable[[str, str], list[str]]


BUILT_IN = {"mockmed": BuiltIn("MockMed", MockMed(), rules_for)}
# What runs when no experiment file describes an app.
DEFAULT = next(iter(BUILT_IN.values()))
