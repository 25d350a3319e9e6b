"""Importing Harness², and describing our agent and its harness in Harness²'s terms."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from readproof.common.errors import InputError
from readproof.journal.harness import MAIN, Harness
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.validation import MAX_GROWTH

COMMIT = "e0fb65029feecd7f786ddd5b648c6f54aae7d86d"
INSTALL = f"pip install 'git+https://github.com/google-research/harness2@{COMMIT}'"

_WORK = (
    "An agent enters records in a business app through its screens. The job is done when the record asked for is "
    "saved once, for the right subject and with the right values, or when the agent stops because it cannot be."
)
_CHANGES = f"""\
# THE AGENT AND ITS HARNESS

{prompts.SURFACE}

Whatever is said above, a script, hook or sub-agent is refused, and so is a name, date or note quoted from the task. \
A skill's name is in lower case, and its file starts with frontmatter that has a `description:` line. The harness \
may grow by {MAX_GROWTH:,} characters at most."""


def core(name: str) -> Any:
    """A module of `harness2.core`."""
    if module := sys.modules.get(f"harness2.core.{name}"):
        return module
    known = set(os.environ)
    try:
        return importlib.import_module(f"harness2.core.{name}")
    except ImportError as error:
        raise InputError(f"Harness² cannot be imported ({error}); under Python 3.12 or 3.13, run: {INSTALL}") from None
    finally:
        # Its first import copies any `.env` into the environment, where the gateway would take a key from it.
        for variable in set(os.environ) - known:
            del os.environ[variable]


class Substrate:
    """Harness²'s name for the framework that an agent runs in."""

    name = "readproof"

    def __init__(self, base: Harness) -> None:
        self._surface = core("tree").SurfaceSpec(
            name=self.name,
            always_on=(MAIN,),
            always_on_max=len(base.files[MAIN]) + MAX_GROWTH,
            always_on_cap_reason="the agent is sent all of it at each step",
            skill_dir="skills",
            skill_name_rule="optional",
            trigger_hint=f"Mention {{name}} in {MAIN}.",
            autotrigger_file=MAIN,
            trigger_line="Follow the skill {name}: {desc}.",
            subagent_requires_mode=False,
            plugin_dir=None,
            hooks_file=None,
            reject_empty_always_on=True,
        )
        # There is no public way to add a surface, which is why the commit is pinned.
        texts = core("prompts")
        texts._SURFACE_TEXTS[self.name] = texts._SurfaceText(
            surface_md=_CHANGES,
            inv=texts._INV_TEMPLATE.replace("__LOOP_LEVER__", f"rule at the top of {MAIN}"),
            dom=texts._DOM_TEMPLATE.replace("__TRIGGER_SENTENCE__", f"The agent sees a skill if {MAIN} mentions it."),
            tts_surface=_CHANGES,
        )

    def surface(self) -> Any:
        return self._surface


def bench_spec(runs_root: Path, model: str) -> Any:
    spec = core("spec")
    # A channel must be named after one of two programs. Neither is ever started.
    channel = spec.ChannelSpec("opencode", model)
    return spec.BenchSpec(
        name="readproof",
        runs_root=runs_root,
        install_mode="workspace_agents_md",
        prompts=spec.BenchPrompts(
            work=_WORK,
            domain_word="app",
            deliverable_word="record",
            inv_levers="This agent runs no code. Change what it checks on screen, how it recovers and when it reports.",
            dom_levers="Say what a careful clerk watches for in this app.",
            # The other pack asks for the task's own facts to be written down, which our vetting refuses.
            prompt_pack="tts",
        ),
        channels={"proposer": channel, "selector": channel},
        state_deliverable=True,
    )
