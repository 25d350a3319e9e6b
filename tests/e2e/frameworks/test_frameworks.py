"""Agents from other frameworks, with their real packages, against a mock that checks requests by the SDKs' types."""

import json
from pathlib import Path

import pytest

from readproof.journal.ledger import read_ledger
from readproof.mockmed.server.scenario import draw
from testkit.command import read_jsonl, readproof, verdicts
from testkit.provider.clerk import clerk
from tests.support.docs import ROOT, blocks
from tests.support.frameworks import COMMANDS, PAGE, needs, provider_of, run_example

DIALECTS = {
    "browser_use_agent": "chat",
    "openai_agents_sdk": "responses",
    "anthropic_computer_use": "messages",
    "google_genai": "gemini",
    "codex_cli": "responses",
}
# Only a model that reads the screen picks the right one of two patients whose names are nearly the same.
TASK = ("--tasks=mockmed/lookalike", "--harness=careful")


@pytest.fixture
def mock(provider):
    provider.decide, provider.typed = clerk, True
    return provider


def assert_verified(done, runs, mock, dialect):
    assert mock.rejections == []
    assert done.returncode == 0, done.stdout + done.stderr
    (verdict,) = verdicts(runs / "r")
    assert verdict["outcome"] == "verified", verdict
    assert {call.request.dialect for call in mock.calls} == {dialect}
    assert read_ledger(runs / "r" / "ledger.jsonl").spent >= mock.bill > 0


def assert_scrubbed(runs, mock):
    (verdict,) = verdicts(runs / "r")
    sent = json.dumps([call.body for call in mock.calls])
    patients = draw("lookalike", verdict["seed"]).patients
    private = [value for patient in patients for value in (*patient.name.split(), patient.dob, patient.mrn)]
    assert [value for value in private if value in sent] == []


def at(mock, kind):
    """The mock's address and its own prices, so that the ledger can be held to its bill."""
    return f"--base-url={mock.settings(kind)['base_url']}", "--price=3,15"


def test_the_page_shows_each_example_whole_and_none_is_over_30_lines():
    examples = {path.stem: path.read_text() for path in (ROOT / "examples/agents").glob("*.py")}
    assert blocks(PAGE, "python") == [examples[name] for name in COMMANDS]
    assert examples.keys() == COMMANDS.keys()
    assert [name for name, text in examples.items() if len(text.splitlines()) > 30] == []


@pytest.mark.parametrize(
    ("example", "confine"),
    [
        pytest.param(example, confine, marks=[] if (example, confine) == ("google_genai", "auto") else pytest.mark.long)
        for example in COMMANDS
        for confine in ("auto", "strict")
    ],
)
def test_an_example_is_verified(runs, mock, example, confine):
    done = run_example(example, *TASK, *at(mock, provider_of(example)), f"--confine={confine}")
    assert_verified(done, runs, mock, DIALECTS[example])
    assert any("Never use a similar patient." in turn.text for turn in mock.calls[0].request.turns)
    (steps,) = map(read_jsonl, runs.glob("r/rollouts/*/1/steps.jsonl"))
    assert steps[0]["calls"]
    if "--scrub" in COMMANDS[example]:
        assert_scrubbed(runs, mock)


@pytest.mark.long
def test_codex_is_verified_on_a_model_that_it_does_not_know(runs, mock):
    """It then offers the MCP server's tools as they are, and not through JavaScript."""
    done = run_example("codex_cli", *TASK, *at(mock, "openai"), "--model=openai/mock-1")
    assert_verified(done, runs, mock, "responses")
    assert "observe" in mock.calls[0].request.tools


@pytest.mark.long
@pytest.mark.parametrize(
    ("program", "model", "dialect"),
    [
        ("with_pydantic_ai.py openai", "openai/gpt-5.4-mini", "responses"),
        ("with_pydantic_ai.py anthropic", "anthropic/claude-sonnet-5-5", "messages"),
        ("with_pydantic_ai.py google", "gemini/gemini-3.5-flash", "gemini"),
        ("with_litellm.py openai", "openai/gpt-5.4-mini", "chat"),
        ("with_litellm.py anthropic", "anthropic/claude-sonnet-5-5", "messages"),
        ("with_litellm.py gemini", "gemini/gemini-3.5-flash", "gemini"),
    ],
)
def test_a_library_is_verified_on_its_defaults(runs, mock, program, model, dialect):
    needs(python := ".venv/frameworks/bin/python")
    done = readproof(
        *("run", "--run-id=r", *TASK, f"--agent-command={ROOT / python} {Path(__file__).parent}/{program}"),
        # Under strict confinement, a library that missed the gateway's address would reach nothing.
        *(f"--model={model}", *at(mock, model.partition("/")[0]), "--max-spend=5", "--scrub", "--confine=strict"),
    )
    assert_verified(done, runs, mock, dialect)
    assert_scrubbed(runs, mock)
