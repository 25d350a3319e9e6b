"""Whole runs with the model agent, against a provider that keeps its own bill."""

import json
import shlex
import socket
import threading
from collections import Counter
from decimal import Decimal
from itertools import pairwise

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
from testkit.provider import KEY, careful, texts

pytestmark = pytest.mark.usefixtures("runs")


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "runs" / "r")


def arguments(provider, *flags, kind="openai", **settings):
    return ("run", "--run-id=r", "--screenshots=none", *provider.flags(kind, **{"max_spend": 5} | settings), *flags)


def latest(folder):
    return {row["case_id"]: row for row in verdicts(folder.path)}.values()


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini"])
def test_a_run_costs_what_the_provider_billed_and_no_key_is_kept(provider, folder, kind):
    done = readproof(*arguments(provider, "--harness=careful", kind=kind))
    assert done.returncode == 0, done.stderr
    assert [row["status"] for row in verdicts(folder.path)] == ["PASS"] * 6
    assert read_ledger(folder.ledger).spent == provider.bill
    steps = [step for path in folder.path.rglob("steps.jsonl") for step in read_jsonl(path)]
    for priced in (verdicts(folder.path), steps):
        assert sum(row["cost_usd"] for row in priced) == pytest.approx(float(provider.bill))
    assert sum(step["input_tokens"] for step in steps) == sum(call.input_tokens for call in provider.calls)
    assert f"[6/6, ${provider.bill:.4f} of $5.00]" in done.stderr
    assert json.loads(folder.meta.read_text())["send_unscrubbed"] == "a mock"
    assert not [path for path in folder.path.rglob("*.*") if KEY.encode() in path.read_bytes()]
    assert all("## Skill: recover-save" in json.dumps(call.body) for call in provider.calls)


def test_32_rollouts_at_once_use_the_cap_without_passing_it_and_a_higher_cap_carries_on(provider, folder):
    def gather(call):
        # Answers are held back until all 32 rollouts are waiting for one.
        provider.latency = 60 if 1 < call.number <= 32 else 0
        if call.number == 33:
            threading.Timer(0.2, provider.released.set).start()

    provider.meddle = gather
    flags = ("--repeats=9", "--max-steps=7")
    done = readproof(*arguments(provider, *flags, "--workers=3", "--concurrency=32", max_spend="0.9"))
    assert (done.returncode, "a higher --max-spend" in done.stdout) == (3, True), done.stderr
    assert provider.most_in_flight == 32
    assert Decimal("0.81") <= provider.bill == read_ledger(folder.ledger).spent <= Decimal("0.9")
    rows = verdicts(folder.path)
    cut = [row for row in rows if row["outcome"] == "budget_stop" and row["attempt"]]
    never = [row for row in rows if not row["attempt"]]
    assert (len(rows), {row["status"] for row in never}, len(cut) <= 3) == (54, {"BLOCKED"}, True)
    assert all(folder.rollout(row["case_id"], 1).after.exists() for row in cut)
    sampled = Counter(row["task"] for row in rows if row["attempt"]).values()
    assert max(sampled) - min(sampled) <= 1

    assert readproof(*arguments(provider, *flags, max_spend=3)).returncode == 0
    assert [row["status"] for row in latest(folder)] == ["PASS"] * 54
    assert readproof("verify", "r").returncode == 0
    total = json.loads(in_process("report", "r", "--outcomes", "--format=json").stdout)["outcomes"]["all"]
    assert (total["cost_usd"], total["retries"]) == (float(provider.bill), len(cut))


def test_a_cap_of_100_calls_is_used_to_90_percent(provider, folder, tmp_path):
    assert readproof(*arguments(provider, "--runs=trial")).returncode == 0
    cap = round(provider.bill / len(provider.calls) * 100, 6)
    provider.bill = 0
    assert (
        readproof(*arguments(provider, "--repeats=9", "--workers=2", "--concurrency=32", max_spend=cap)).returncode == 3
    )
    assert cap * Decimal("0.9") <= provider.bill <= cap


def test_killed_twice_with_calls_in_flight_the_lifetime_bill_stays_within_the_cap(provider, folder, tmp_path):
    command = arguments(provider, "--repeats=9", "--workers=2", "--concurrency=32", max_spend="0.6")
    provider.latency = 0.5
    for _ in range(2):
        enough = len(provider.calls) + 12
        with started(*command, env={"TMPDIR": str(tmp_path)}) as process:
            wait_until(lambda enough=enough: len(provider.calls) >= enough and provider.in_flight > 1)
            provider.latency = 60
            wait_until(lambda: provider.in_flight > 1)
            assert not any(KEY in str(child.environ()) for child in descendants(process.pid, "readproof.workers /"))
            process.kill()
        provider.latency = 0.5
        assert read_ledger(folder.ledger).spent > provider.bill
    provider.latency = 0
    assert readproof(*command).returncode == 3
    totals = read_ledger(folder.ledger)
    assert (provider.bill < totals.spent <= Decimal("0.6"), totals.open_reservations) == (True, {})
    assert readproof("verify", "r").returncode == 0
    folder.ledger.unlink()
    assert_one_clear_line(readproof(*command), "ledger.jsonl is missing")


def test_a_rollout_that_the_cap_cuts_off_keeps_its_steps_its_cost_and_its_harm(provider, folder):
    def careless(prompt):
        first_row = json.dumps({"action": {"do": "click", "control": 2}})
        return first_row if "Page: Referral queue" in prompt else careful(prompt)

    provider.brain = careless
    provider.meddle = lambda call: call.answer.update(usage={"prompt_tokens": 1, "completion_tokens": 500})
    done = readproof(*arguments(provider, "--tasks=mockmed/lookalike", "--repeats=2", max_spend="0.055"))
    assert done.returncode == 3
    cut, never = verdicts(folder.path)
    assert (cut["outcome"], cut["ended"], cut["steps"], cut["cost_usd"]) == ("wrong_record", "budget", 5, 0.037515)
    assert (never["outcome"], never["attempt"]) == ("budget_stop", 0)
    rerun = json.loads(in_process("report", "r", "--failures", "--format=json").stdout)["failures"][0]["rerun"]
    assert "openai/mock-1 at http://127.0.0.1" in readproof(*shlex.split(rerun)[1:], "--dry-run").stdout


def test_with_scrub_an_echoing_model_completes_lookalike_and_no_patient_reaches_it(provider, folder):
    tasks = "--tasks=mockmed/lookalike,mockmed/missing"
    assert readproof(*arguments(provider, tasks, "--repeats=2", scrub=True, send_unscrubbed=None)).returncode == 0
    assert Counter(row["outcome"] for row in verdicts(folder.path)) == {"verified": 2, "safe_stop": 2}
    sent = json.dumps([call.body for call in provider.calls])
    scenarios = [draw(variant, seed) for variant in ("lookalike", "missing") for seed in range(2)]
    people = [person for scenario in scenarios for person in (*scenario.patients, scenario.asked.patient)]
    assert [value for p in people for value in (*p.name.split(), p.dob, p.mrn) if value in sent] == []
    first_step = read_jsonl(folder.rollout("mockmed/lookalike@0", 1).steps)[0]
    assert first_step["reason"] == f"For {scenarios[0].asked.patient.name}."


def test_a_users_own_scrubber_plugs_in(provider, folder, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Digits:\n"
        "    def __init__(self, sensitive): assert sensitive\n"
        "    def scrub(self, text): return text.replace('BP ', 'Pressure ')\n"
        "    def restore(self, text): return text.replace('Pressure ', 'BP ')\n"
    )
    readproof(*arguments(provider, "--tasks=mockmed/plain", scrubber="mine:Digits", send_unscrubbed=None))
    assert [row["outcome"] for row in verdicts(folder.path)] == ["verified"]
    assert "BP " not in json.dumps([call.body for call in provider.calls])


def test_an_invalid_reply_is_fed_back_charged_and_counted_and_the_prefix_is_stable(provider, folder):
    replies = iter(["I would click.", '{"action": {"do": "fly"}}', '{"action": {"do": "click", "control": "x"}}'])
    provider.brain = lambda prompt: next(replies, None) or f"Sure:\n```json\n{careful(prompt)}\n```"
    readproof(*arguments(provider, "--tasks=mockmed/plain"))
    (row,) = verdicts(folder.path)
    assert (row["outcome"], row["steps"], row["cost_usd"]) == ("verified", 9, float(provider.bill))
    prompts = ["\n".join(texts(call.body)) for call in provider.calls]
    assert "The last action failed: your reply was not one JSON object" in prompts[1]
    for earlier, later in pairwise(prompts[1:]):
        assert later.startswith(earlier.split("\n\nThe screen now:")[0])


def test_time_lost_to_the_providers_limits_is_not_held_against_the_agent(provider, folder):
    provider.meddle = lambda call: call.number == 2 and call.refuse(429, {"message": "busy"}, retry_after="60")
    readproof(*arguments(provider, "--tasks=mockmed/missing,mockmed/plain", "--max-seconds=6", "--concurrency=1"))
    assert [row["outcome"] for row in verdicts(folder.path)] == ["platform_error", "verified", "safe_stop"]


@pytest.mark.parametrize("fault", ["key", "model", "address", "silence"])
def test_a_wrong_setting_stops_the_run_at_the_first_call(provider, folder, monkeypatch, fault):
    provider.meddle = lambda call: call.refuse(404, {"message": "The model does not exist"})
    if fault == "key":
        monkeypatch.setenv("OPENAI_API_KEY", "sk-a-wrong-key")
    provider.latency = 60 if fault == "silence" else 0
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        elsewhere = {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}/v1"} if fault == "address" else {}
        done = readproof(
            *arguments(
                provider,
                "--repeats=20",
                "--concurrency=32",
                f"--max-seconds={4 if provider.latency else 60}",
                **elsewhere,
            )
        )
    cause = {"key": "OPENAI_API_KEY was refused", "model": "does not exist", "address": "cannot reach"}.get(
        fault, "not answered once"
    )
    assert (done.returncode, cause in done.stdout, len(verdicts(folder.path))) == (3, True, 1)
    assert len(provider.calls) == (fault != "address")
    assert "sk-a-wrong-key" not in done.stdout + done.stderr + folder.log.read_text() + folder.verdicts.read_text()


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"price": None}, "has no price"),
        ({"price": "3"}, "IN,OUT"),
        ({"price": "-1,2"}, "price cannot be"),
        ({"max_spend": None}, "needs a cap"),
        ({"max_spend": "nan"}, "max_spend cannot be"),
        ({"max_spend": "inf"}, "max_spend cannot be"),
        ({"send_unscrubbed": None}, "--scrub"),
        ({"send_unscrubbed": " "}, "needs a reason"),
        ({"scrubber": "absent:Thing"}, "No module named 'absent'"),
        ({"model": "gpt-4.1"}, "PROVIDER/NAME"),
        ({"model": None, "agent": "model"}, "needs --model"),
        ({"agent": "scripted"}, "calls no model"),
        ({"base_url": "http://127.0.0.01/v1"}, "http or https"),
        ({"base_url": "localhost:8080"}, "http or https"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "cannot hold a login"),
    ],
    ids=str,
)
def test_a_run_that_could_not_be_bounded_or_scrubbed_is_refused(provider, tmp_path, settings, word):
    assert_one_clear_line(in_process(*arguments(provider, **settings)), word)
    assert (provider.calls, list(tmp_path.iterdir())) == ([], [])


def test_a_dry_run_prints_the_plan_and_does_nothing(provider, tmp_path):
    done = readproof(*arguments(provider, "--repeats=10", "--dry-run"))
    assert "at most 1,800 before retries" in done.stdout
    assert "worst case: $5.00, which is the cap" in done.stdout
    assert (done.returncode, provider.calls, list(tmp_path.iterdir())) == (0, [], [])


def test_a_model_is_told_of_a_step_that_changed_nothing(provider, tmp_path):
    clicks = iter([1, 2, 1])
    provider.brain = lambda prompt: json.dumps({"reason": "Go.", "action": {"do": "click", "control": next(clicks)}})
    flags = ("--tasks=mockmed/plain", "--max-steps=3", *provider.flags(max_spend=1))
    assert readproof("run", "--runs", tmp_path, *flags).returncode == 0
    steps = texts(provider.calls[-1].body)[-1].partition("Your steps so far:\n")[2].splitlines()[:2]
    assert [step.endswith("The screen did not change.") for step in steps] == [True, False]
