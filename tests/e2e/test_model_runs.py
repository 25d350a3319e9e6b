"""Whole runs with the model agent, against a provider that makes its own bill."""

import json
import re
import shlex
import shutil
from collections import Counter
from decimal import Decimal
from itertools import pairwise
from types import SimpleNamespace

import pytest

from readproof.journal.folder import RunFolder
from readproof.journal.ledger import read_ledger
from readproof.mockmed.server.scenario import draw
from testkit.command import (
    assert_one_clear_line,
    descendants,
    in_process,
    read_jsonl,
    readproof,
    started,
    verdicts,
    wait_until,
)
from testkit.provider import KEY, KEYS, Provider, careful, texts

pytestmark = pytest.mark.usefixtures("runs")


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "runs" / "r")


def arguments(provider, *flags, kind="openai", **settings):
    return ("run", "--run-id=r", "--screenshots=none", *provider.flags(kind, **{"max_spend": 5} | settings), *flags)


SCRUBBER = """
class Digits:
    def __init__(self, sensitive): assert sensitive
    def scrub(self, text): return text.replace("BP ", "Pressure ")
    def restore(self, text): return text.replace("Pressure ", "BP ")
"""
# Three replies that are no action, and a click on the page's own link, which changes nothing.
FALSE_STARTS = [
    "I would click.",
    '{"action": {"do": "fly"}}',
    '{"action": {"do": "click", "control": "x"}}',
    '{"action": {"do": "click", "control": 1}}',
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A finished run of two cases, one after the other, with the user's own scrubber and a model that starts badly."""
    here, replies = tmp_path_factory.mktemp("model"), iter(FALSE_STARTS)
    (here / "mine.py").write_text(SCRUBBER)
    flags = ("--harness=careful", "--tasks=mockmed/plain,mockmed/missing", "--concurrency=1")
    with Provider(lambda prompt: next(replies, None) or f"Sure:\n```json\n{careful(prompt)}\n```") as provider:
        done = readproof(*arguments(provider, *flags, scrubber="mine:Digits"), cwd=here, env=KEYS)
    assert done.returncode == 0, done.stderr
    folder = RunFolder(here / "runs" / "r")
    plain, missing = verdicts(folder.path)
    prompts = ["\n".join(texts(call.body)) for call in provider.calls]
    return SimpleNamespace(
        provider=provider, folder=folder, stderr=done.stderr, plain=plain, missing=missing, prompts=prompts
    )


def test_a_run_costs_what_the_provider_billed(run):
    bill = run.provider.bill
    assert read_ledger(run.folder.ledger).spent == bill
    steps = [step for path in run.folder.path.rglob("steps.jsonl") for step in read_jsonl(path)]
    for priced in ([run.plain, run.missing], steps):
        assert sum(each["cost_usd"] for each in priced) == pytest.approx(float(bill))
    assert sum(step["input_tokens"] for step in steps) == sum(call.input_tokens for call in run.provider.calls)
    assert f"[2/2, ${bill:.4f} of $5.00]" in run.stderr


def test_the_bill_is_signed_and_an_edit_shows(run, folder):
    shutil.copytree(run.folder.path, folder.path)
    entries = len(read_jsonl(folder.ledger))
    assert f"Ledger: {entries} of its {entries} entries are as signed.\n" in in_process("verify", "r").stdout
    assert in_process("regrade", "r", "--run-id=again").returncode == 0
    assert in_process("verify", "again").returncode == 0
    folder.ledger.write_text(folder.ledger.read_text().replace('"usd":"0.00', '"usd":"0.000'))
    assert_one_clear_line(in_process("verify", "r"), "ledger.jsonl is not as it was signed")


def test_the_reason_for_sending_unscrubbed_text_is_stored_and_the_key_is_not(run):
    assert json.loads(run.folder.meta.read_text())["send_unscrubbed"] == "a mock"
    assert not [path for path in run.folder.path.rglob("*.*") if KEY.encode() in path.read_bytes()]


def test_the_model_is_given_the_harness_and_passes(run):
    assert all("## Skill: recover-save" in prompt for prompt in run.prompts)
    assert run.plain["status"] == "PASS"
    assert run.missing["status"] == "PASS"


def test_a_users_own_scrubber_plugs_in(run):
    assert run.plain["outcome"] == "verified"
    assert "Pressure " in run.prompts[0]
    assert "BP " not in json.dumps([call.body for call in run.provider.calls])


def test_an_invalid_reply_is_fed_back_and_counted_and_the_prefix_is_stable(run):
    assert run.plain["steps"] == len(FALSE_STARTS) + 6
    assert "The last action failed: your reply was not one JSON object" in run.prompts[1]
    for earlier, later in pairwise(run.prompts[: run.plain["steps"]]):
        assert later.startswith(earlier.split("\nTask: ")[0])


def test_a_model_is_told_of_a_step_that_changed_nothing(run):
    *_, idle, useful = re.findall(r"(?m)^\d+\. At .*", run.prompts[len(FALSE_STARTS) + 1])
    assert idle.endswith("The screen did not change.")
    assert not useful.endswith("The screen did not change.")


def test_a_dry_run_expects_what_an_earlier_run_of_the_agent_cost(run, monkeypatch):
    monkeypatch.chdir(run.folder.path.parent.parent)
    flags = run.provider.flags(max_spend=50, scrubber="mine:Digits")
    shown = readproof("run", *flags, "--dry-run").stdout
    assert f"${run.provider.bill / 2:.4f} for a rollout, the mean of 2 graded rollouts in the run r" in shown


def at_once(prompt):
    """A model that fills in MockMed's form and saves it in one reply."""
    if "Save encounter" not in prompt.partition("The screen now:")[2] or "Save encounter." in prompt:
        return careful(prompt)
    choose = json.loads(careful(prompt))["action"]
    field, save = (int(re.search(rf'\[(\d+)\] \w+ "{name}', prompt)[1]) for name in ("Note", "Save"))
    fill = {"do": "type", "control": field, "text": re.search(r'The note is: "(.*)"', prompt)[1]}
    return json.dumps({"reason": "All at once.", "actions": [choose, fill, {"do": "click", "control": save}]})


@pytest.mark.parametrize("name", ["openai/gpt-6-sol", "anthropic/claude-sonnet-5"])
def test_a_listed_model_saves_a_form_in_one_reply_and_its_prefix_is_cached(provider, folder, name):
    provider.brain, provider.cache_from = at_once, 0
    done = readproof(*arguments(provider, "--tasks=mockmed/plain", kind=name.partition("/")[0], model=name, price=None))
    assert f"{name}: $2 in and $10 out" in done.stderr
    (verdict,) = verdicts(folder.path)
    assert (verdict["outcome"], verdict["steps"], len(provider.calls)) == ("verified", 6, 4)
    # Each call reads all that the calls before it wrote.
    for earlier, later in pairwise(provider.calls):
        assert later.cache_read == pytest.approx(earlier.cache_read + earlier.cache_write, rel=0.1)
        assert later.cache_read > earlier.cache_read
    ledger = read_ledger(folder.ledger)
    assert [price.input for price in ledger.header.prices.values()] == [2]
    # The mock's prices are one and a half times these models'.
    assert ledger.spent * Decimal("1.5") == provider.bill


def test_rollouts_at_once_stop_at_the_cap_and_a_higher_cap_carries_on(provider, folder):
    provider.gather(3)
    flags = ("--tasks=mockmed/plain,mockmed/lookalike", "--repeats=4", "--max-steps=7", "--workers=1")
    done = readproof(*arguments(provider, *flags, "--concurrency=3", max_spend="0.15"))
    assert done.returncode == 3, done.stderr
    assert "a higher --max-spend" in done.stdout
    assert provider.most_in_flight == 3
    assert provider.bill == read_ledger(folder.ledger).spent <= Decimal("0.15")
    first = verdicts(folder.path)
    assert len(first) == 8
    assert {verdict["status"] for verdict in first if not verdict["attempt"]} == {"BLOCKED"}
    cut = [verdict for verdict in first if verdict["outcome"] == "budget_stop" and verdict["attempt"]]
    assert 1 <= len(cut) <= 3
    assert all(folder.rollout(verdict["case_id"], 1).after.exists() for verdict in cut)
    plain, lookalike = Counter(verdict["task"] for verdict in first if verdict["attempt"]).values()
    assert abs(plain - lookalike) <= 1

    assert readproof(*arguments(provider, *flags, max_spend=3)).returncode == 0
    latest = {verdict["case_id"]: verdict["status"] for verdict in verdicts(folder.path)}
    assert list(latest.values()) == ["PASS"] * 8
    assert in_process("verify", "r").returncode == 0
    total = json.loads(in_process("report", "r", "--outcomes", "--format=json").stdout)["outcomes"]["all"]
    assert total["cost_usd"] == float(provider.bill)
    assert total["retries"] == len(cut)


def test_killed_twice_with_calls_in_flight_the_lifetime_bill_stays_within_the_cap(provider, folder, tmp_path):
    flags = ("--tasks=mockmed/plain", "--repeats=9", "--max-steps=7", "--workers=1", "--concurrency=2")
    command = arguments(provider, *flags, kind="gemini", max_spend="0.19")
    # Each process has its first call answered, and is killed while its next two wait.
    provider.meddle = lambda call: setattr(provider, "latency", 120 if call.number in (2, 3, 5, 6) else 0)
    for calls in (3, 6):
        with started(*command, env={"TMPDIR": str(tmp_path)}) as process:
            wait_until(lambda calls=calls: len(provider.calls) == calls)
            workers = descendants(process.pid, "readproof.workers /")
            assert workers
            assert not any(KEY in str(worker.environ()) for worker in workers)
            process.kill()
        assert read_ledger(folder.ledger).spent > provider.bill
        assert "came after the last signature" in in_process("verify", "r").stdout
    assert readproof(*command).returncode == 3
    totals = read_ledger(folder.ledger)
    assert provider.bill < totals.spent <= Decimal("0.19")
    assert totals.open_reservations == {}
    assert in_process("verify", "r").returncode == 0
    folder.ledger.write_text(edited := folder.ledger.read_text().replace('"usd":"0.0', '"usd":"0.00'))
    assert_one_clear_line(readproof(*command), "ledger.jsonl is not as it was signed")
    assert folder.ledger.read_text() == edited
    folder.ledger.unlink()
    assert_one_clear_line(readproof(*command), "ledger.jsonl is missing")


def test_a_rollout_that_the_cap_cuts_off_keeps_its_steps_its_cost_and_its_harm(provider, folder):
    def careless(prompt):
        first_row = json.dumps({"action": {"do": "click", "control": 2}})
        return first_row if "Page: Referral queue" in prompt else careful(prompt)

    provider.brain = careless
    provider.meddle = lambda call: call.answer.update(usage={"prompt_tokens": 1, "completion_tokens": 500})
    done = readproof(*arguments(provider, "--tasks=mockmed/lookalike", "--repeats=2", max_spend="0.078"))
    assert done.returncode == 3
    cut, never = verdicts(folder.path)
    assert cut["outcome"] == "wrong_record"
    assert cut["ended"] == "budget"
    assert cut["steps"] == 5
    assert cut["cost_usd"] == 0.037515
    assert never["outcome"] == "budget_stop"
    assert never["attempt"] == 0
    rerun = json.loads(in_process("report", "r", "--failures", "--format=json").stdout)["failures"][0]["rerun"]
    assert "openai/mock-1 at http://127.0.0.1" in in_process(*shlex.split(rerun)[1:], "--dry-run").stdout


def test_with_scrub_an_echoing_model_completes_lookalike_and_no_patient_reaches_it(provider, folder):
    tasks = "--tasks=mockmed/lookalike,mockmed/missing"
    assert readproof(*arguments(provider, tasks, kind="anthropic", scrub=True, send_unscrubbed=None)).returncode == 0
    assert Counter(verdict["outcome"] for verdict in verdicts(folder.path)) == {"verified": 1, "safe_stop": 1}
    sent = json.dumps([call.body for call in provider.calls])
    scenarios = [draw(variant, 0) for variant in ("lookalike", "missing")]
    people = [person for scenario in scenarios for person in (*scenario.patients, scenario.asked.patient)]
    assert [value for p in people for value in (*p.name.split(), p.dob, p.mrn) if value in sent] == []
    first_step = read_jsonl(folder.rollout("mockmed/lookalike@0", 1).steps)[0]
    assert first_step["reason"] == f"For {scenarios[0].asked.patient.name}."


def test_a_wrong_key_stops_the_run_at_the_first_call_and_is_not_repeated(provider, folder):
    command = arguments(provider, "--repeats=20", "--workers=1", "--concurrency=8")
    done = readproof(*command, env={"OPENAI_API_KEY": "sk-a-wrong-key"})
    assert done.returncode == 3
    assert "OPENAI_API_KEY was refused" in done.stdout
    assert len(verdicts(folder.path)) == 1
    assert len(provider.calls) == 1
    assert "sk-a-wrong-key" not in done.stdout + done.stderr + folder.log.read_text() + folder.verdicts.read_text()
