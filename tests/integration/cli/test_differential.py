"""Our three commands against the installed `redcrown`, over generated journals, policies and rulings."""

import json
import os
import re
from pathlib import Path
from random import Random

import pytest
import yaml

from testkit.command import in_process
from tests.support.redcrown import redcrown

SEEDS = range(int(os.environ.get("DIFFERENTIAL_SEEDS", 150)))
CHECKS = ["persisted", "right_record", "a", "größe", "a rather long name for one check"]
GROUPS = ["one", "two", "a group with a long name", "", None]
CASES = [f"case-{n}" for n in range(30)] + ["Z", "mockmed/plain@1", "é 'quoted'"]
SHARES = [0, 0.1, 0.25, 1 / 3, 0.5, 0.9, 1, 1.0]
SEVERITIES = ["indeterminate", "fail", "ignore"]


def some(random, chance, **fields):
    return {name: value for name, value in fields.items() if random.random() < chance}


def row(random, case_id, stamp):
    names = random.sample(CHECKS, random.choice([0, 1, 2, 5, 5]))
    names += names[:1] * (random.random() < 0.05)
    statuses = random.choice([["ok"], ["ok"], ["ok", "ok", "fail"], ["ok", "fail", "unmeasured"], ["unmeasured"]])
    if random.random() < 0.15:
        fields = {"dimensions": {name: random.choice([True, True, False, None]) for name in names}}
        fields |= some(random, 0.7, pillar=random.choice(GROUPS))
    else:
        checks = [
            {"name": name, "status": random.choice(statuses)}
            | some(random, 0.5, evidence=f"saw {random.random()} ✓")
            | some(random, 0.03, ruled="the owner")
            for name in names
        ]
        fields = {"checks": checks} | some(random, 0.8, group=random.choice(GROUPS))
    fields |= some(random, 0.15, status=random.choice(["PASS", "FAIL", "PARTIAL", "BLOCKED", "ERROR", "FAILED", None]))
    fields |= some(random, 0.1, error=random.choice(["boom", "", None]), outcome=[1], task={"a": float("nan")})
    fields |= some(random, 0.95, cost_usd=random.choice([0, 1, random.random() / 100]))
    fields |= some(random, 0.7, elapsed_ms=random.choice([0, 12, random.random() * 1000]))
    return {"case_id": case_id} | fields | stamp()


def write_run(random, folder, cases):
    folder.mkdir(parents=True)
    meta = some(random, 0.9, corpus_version=random.choice(["v1"] * 6 + ["v2"]), target={"commit": "abc123"})
    (folder / "meta.json").write_text(json.dumps(meta))
    stamp = random.choice(
        [
            dict,
            lambda: {"recorded_at": f"2026-01-0{random.randint(1, 3)}T00:00:00Z"},
            lambda: some(random, 0.8, recorded_at=random.choice([1, 2, 2.5, 10])),
        ]
    )
    present = [case for case in cases if random.random() < 0.95]
    for case_id in present + random.choices(present, k=len(present) // 3):
        with (folder / random.choice(["verdicts.jsonl", "verdicts-2.jsonl", "verdicts.10.jsonl"])).open("a") as file:
            file.write(json.dumps(row(random, case_id, stamp)) + "\n")


def policy(random):
    def pick(options):
        return random.sample(options, random.randint(1, 2))

    rules = some(
        random,
        0.5,
        minimum_cases=random.randint(1, 20),
        maximum_status_rate={s: random.choice(SHARES) for s in pick(["FAIL", "PARTIAL", "BLOCKED", "ERROR"])},
        minimum_pass_rate={"threshold": random.choice(SHARES)}
        | some(random, 0.7, denominator=random.choice(["all", "graded", "graded_with_partial"])),
        required_checks=[
            {"names": pick([*CHECKS, "absent"])}
            | some(random, 0.5, groups=pick(GROUPS[:4]), on_unmeasured=random.choice(SEVERITIES))
            for _ in range(2)
        ],
        check_minimum_rate=[
            {"name": name, "threshold": random.choice(SHARES)}
            | some(random, 0.5, minimum_measured=random.randint(1, 9))
            for name in pick(CHECKS)
        ],
        no_regression=some(
            random,
            0.5,
            on_inconclusive=random.choice(SEVERITIES),
            on_missing_cases=random.choice(SEVERITIES),
            allow_corpus_drift=random.random() < 0.5,
        ),
    )
    rules |= some(random, 0.02, unknown=1, minimum_cases=None, required_checks=[], maximum_status_rate={"PASS": 1})
    text = json.dumps({"schema_version": 1, "kind": "harness", "requirements": rules})
    return random.choice([text] * 30 + [text[:-1], text.replace('"kind"', '"kind": "harness", "kind"')])


def rulings(random, cases):
    return [
        {"case_id": random.choice([*cases, "nobody"]), "check": random.choice(CHECKS), "by": "owner"}
        | {"date": "2026-02-03", "reason": random.choice(["a known quirk", " spaced ", ""])}
        for _ in range(random.randint(0, 8))
    ]


def commands(random):
    def maybe(*flags):
        return flags if random.random() < 0.5 else ()

    def run():
        return random.choice(["head"] * 20 + ["absent"])

    def ruled():
        return random.choice([(), ("--rulings", "rulings.json"), ("--rulings", "rulings.yaml")])

    yield "report", run(), *ruled(), *random.choice([()] * 8 + [("--format", "json"), ("--baseline", "base"), ("-x",)])
    for form in ("text", "json"):
        baseline = random.choice([("--baseline", "base")] * 8 + [(), ("--baseline", "absent")])
        yield "report", run(), "--policy", "policy.json", "--format", form, *baseline, *ruled()
    for form in ("text", "markdown", "json"):
        yield "compare", "base", run(), "--format", form, *maybe("--allow-corpus-drift"), *ruled()
    naming = ("--name", "näme", "--label", "sut@1", "--out", "./out.json")
    yield "export", run(), *naming, *maybe("--quality-bar", "0.8", "--task-summary", "Notes"), *ruled()


def in_a_fixed_order(out, arguments):
    """redcrown lists one case's checks in an order that changes from process to process."""
    if "compare" not in arguments or not out.startswith(("{", "c")):
        return out
    if "json" in arguments:
        document = json.loads(out)
        assert out == json.dumps(document, indent=2)
        for moves in document["checks"].values():
            if isinstance(moves, list):
                assert moves == sorted(moves, key=lambda move: move["case_id"])
                moves.sort(key=lambda move: (move["case_id"], move["check"]))
        return json.dumps(document, indent=2)
    one_case = r"(?m)^(  .+?  ).*: \w+ -> \w+\n(\1.*: \w+ -> \w+\n)*"
    return re.sub(one_case, lambda lines: "".join(sorted(lines[0].splitlines(keepends=True))), out)


def exported():
    text = Path("out.json").read_text() if Path("out.json").exists() else None
    Path("out.json").unlink(missing_ok=True)
    return text


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_exit_codes_stdout_and_export(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = Random(seed)
    cases = random.sample(CASES, random.choice([0, 1, 2, 4, 10, len(CASES)]))
    for name in ("base", "head"):
        write_run(random, tmp_path / "runs" / name, cases)
    Path("policy.json").write_text(policy(random))
    Path("rulings.json").write_text(json.dumps(rulings(random, cases)))
    Path("rulings.yaml").write_text(yaml.safe_dump(rulings(random, cases)).replace("'2026-02-03'", "2026-02-03"))

    for command in commands(random):
        arguments = ("harness", *command, "--runs", random.choice(["runs", "./runs/"]))
        theirs = redcrown(*arguments)
        their_out = theirs.stdout.replace("redcrown harness policy", "readproof harness policy")
        their_export = exported()
        done = in_process(*arguments[random.randint(0, 1) :])
        assert done.returncode == theirs.returncode, arguments
        assert in_a_fixed_order(done.stdout, command) == in_a_fixed_order(their_out, command), arguments
        assert exported() == their_export
