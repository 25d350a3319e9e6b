"""The table of apps that come with readproof. Nothing else outside an app's own package names it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from readproof.mockmed import proposer, tasks
from readproof.orchestrator.config.tasks import Task, families_of


@dataclass(frozen=True)
class BuiltIn:
    """An app that comes with readproof, with its tasks and its free substitutes for a model."""

    title: str
    # An experiment file with its `[app]` and `[[store]]`.
    definition: Path
    # It takes the place of the digest that a user's app gets from its definition and seed.
    digest: str
    tasks: Mapping[str, Task]
    # The names of the tasks that the app's desktop program cannot show.
    browser_only: frozenset[str]
    # The folder of the harnesses that have a name.
    harnesses: Path
    # The import path of the scripted agent.
    scripted_agent: str
    # Given trajectories as text and a proposal's focus, the rules that the scripted proposer adds.
    scripted_rules: Callable[[str, str], list[str]]

    def families(self) -> dict[str, tuple[str, ...]]:
        return families_of(self.tasks)


BUILT_IN = {
    "mockmed": BuiltIn(
        title="MockMed",
        definition=tasks.DEFINITION,
        digest=tasks.APP_DIGEST,
        tasks=tasks.TASKS,
        browser_only=tasks.BROWSER_ONLY,
        harnesses=tasks.HARNESSES,
        scripted_agent="readproof.mockmed.scripted:ScriptedGuiAgent",
        scripted_rules=proposer.rules_for,
    ),
}
# What runs when no experiment file describes an app.
DEFAULT = next(iter(BUILT_IN.values()))
