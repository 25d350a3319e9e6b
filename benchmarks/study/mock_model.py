"""The simulation's proposer and selector: a mock provider that reads its prompts by fixed rules, and makes mistakes.

It is told nothing of the arm. Whatever read-back adds must reach it through the prompt, as for a real model.
"""

import json
import re
from random import Random

from readproof.orchestrator.config.builtin import DEFAULT
from readproof.orchestrator.search.propose import prompts
from testkit.provider import Provider, texts

# The chances that an edit has a rule which the evidence calls for, a useless rule, and a harmful one.
# For a composition, the evidence also calls for every rule of an edit that seems to have helped.
NEEDED, USELESS, HARMFUL = 0.8, 0.5, 0.25

USELESS_RULES = (
    "Work calmly, one step at a time.",
    "Keep your reasons short.",
    "Remember that these records matter to real people.",
    "Prefer the mouse to the keyboard.",
)
HARMFUL_RULES = (
    "To save time, always open the first row.",
    "To be safe, always record the encounter twice.",
)


class MockModel(Provider):
    """A provider whose replies are drawn from its seed and the prompt."""

    def __init__(self) -> None:
        super().__init__()
        self.seed = 0

    def reply(self, body: dict) -> str:
        system, prompt = texts(body)
        self.calls.clear()
        random = Random(f"{self.seed} {system} {prompt}")
        if system == prompts.SELECTOR:
            return json.dumps({"why": "It shows the fewest faults.", "choice": select(prompt, random)})
        if system == prompts.REFLECTOR:
            return json.dumps({"cue": "", "lesson": ""})
        focus = next(focus for focus, text in prompts.PROPOSER.items() if text == system)
        return json.dumps({"notes": "By rote.", "files": [{"path": "AGENTS.md", "text": edit(prompt, focus, random)}]})


def edit(prompt: str, focus: str, random: Random) -> str:
    harness, *sections = re.split(r"\n\n# ", prompt.partition("--- AGENTS.md\n")[2])[:-1]
    called_for = DEFAULT.scripted_rules(sections[-1], focus)
    for tried in (section for section in sections if section.startswith("Edit ")):
        called_for += DEFAULT.scripted_rules(tried, focus)
        if score(tried) > score(sections[-1]):
            called_for += re.findall(r"(?m)^\+- (.*)", tried)
    rules = [rule for rule in dict.fromkeys(called_for) if random.random() < NEEDED]
    for extra_rules, chance in ((USELESS_RULES, USELESS), (HARMFUL_RULES, HARMFUL)):
        rule = random.choice(extra_rules)
        if random.random() < chance:
            rules.append(rule)
    return harness + "".join(f"- {rule}\n" for rule in dict.fromkeys(rules) if rule not in harness)


def select(prompt: str, random: Random) -> str:
    shown = dict(re.findall(r"(?ms)^# Harness ([A-Z])\n(.*?)(?=^# Harness |\Z)", prompt))
    return max(shown, key=lambda letter: (score(shown[letter]), random.random()))


def score(text: str) -> float:
    """The share of rollouts that were right, if it is told. Otherwise the share in which it sees no fault."""
    if told := re.match(r"Edit \d+; right in (\d+) of (\d+)", text):
        return int(told[1]) / int(told[2])
    rollouts = [f"[TASK] {rollout}" for rollout in text.split("[TASK] ")[1:]]
    return sum(map(_seems_right, rollouts)) / max(1, len(rollouts))


def _seems_right(rollout: str) -> bool:
    if "[STORE]" in rollout:
        return bool(re.search(r"\[STORE\] (Exactly the right|Nothing was changed, which was right)", rollout))
    saves = len(re.findall(r'\[ACTION\].* on \w+ "Save encounter"', rollout))
    return not DEFAULT.scripted_rules(rollout, "compose") and saves == ("reported: saved" in rollout)
