"""Conditions on expected values, from how a file writes them to the outcome and its evidence."""

import base64
import hashlib
import json
import tomllib
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.common.templates import names_in
from readproof.journal.case import Case, Write
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot, Table
from readproof.orchestrator.config.tasks import Rules, parse_tasks
from readproof.scorer.judging.judge import judge
from readproof.scorer.judging.mutations import Mutator
from readproof.scorer.judging.validation import check_names
from readproof.scorer.stores.base import plain_value

# In Berlin it is already the next day.
START = datetime(2031, 3, 4, 23, 20, 30, tzinfo=UTC)
UNIX = int(START.timestamp())
SCAN = b"\x89PNG\xff\x00 scan"


@pytest.fixture
def case(tmp_path):
    (tmp_path / "scan.png").write_bytes(SCAN)
    (tmp_path / "list.json").write_bytes(b"[1,\r\n 2]")

    def make(expect, rules=""):
        written = tomllib.loads(f"""{rules}
            [[task]]
            name = "t"
            instruction = "Do it."
            files = ["scan.png", "list.json"]
            rows = [{{ city = "Bonn (West)", kg = "70.5", scan = "scan.png", none = "" }}]
            expect = {expect}""")
        file = tmp_path / "e.toml"
        made = parse_tasks(written, Rules.parse(written, file), file)["t"].case(0)
        # As the reward worker gets it.
        return msgspec.json.decode(msgspec.json.encode(made), type=Case)

    return make


def reads(before, after):
    tables = ({name: Table(rows.get(name, []), ("id",)) for name in after} for rows in (before, after))
    return Snapshot(next(tables), read_at=START), Snapshot(next(tables), read_at=START + timedelta(seconds=20))


def judged(case, before, after):
    return judge(case.expected, *reads(before, after), Termination("reported", "saved"), case.sensitive)


def evidence(judgement):
    return next(check.evidence for check in judgement.checks if check.name == "right_values")


def accepted(case, before, after):
    mutator = Mutator(case.expected, *reads(before, after))
    return {mutation.what: mutator.passes(mutation) for mutation in mutator.usual(after)}


def insert(condition):
    return f'{{ insert = "t", values = {{ c = {condition} }} }}'


ITEMS = '{ json = { "items.*" = { name = "Tea", qty = 2 } } }'
VALUES = {
    '{ contains = "{city}" }': (["In Bonn\n(West)."], ["In bonn (west)", "", None]),
    '{ contains = ["a", "b"] }': (["b, a", ["a", "c", "b"]], ["a", ["ab"]]),
    r"{ pattern = 'INV-\d{4} {city}' }": (["INV-0042 Bonn (West)"], ["INV-0042 Bonn West", "xINV-0042 Bonn (West)"]),
    r"{ pattern = '\p{L}{{2}}\{.*' }": (["äß{\nmore"], ["a{", None]),
    "{ pattern = '(a+)+' }": (["aaa"], ["a" * 100_000 + "!"]),
    '{ equals = "{kg}", tolerance = 0.1 }': ([70.4, "70.60", 70.5], [70.61, "heavy", None, "NaN"]),
    "{ equals = 2031-01-01T10:00:00, tolerance = 60 }": (["2031-01-01T11:01:00+01:00"], ["2031-01-01 10:01:01", 5]),
    "{ now = true }": (
        [
            "2031-03-04 23:20:35.123456789",
            "2031-03-05T00:20:35+01:00",
            "2031-03-04 23:20",
            "20310304232040.5",
            UNIX,
            str(UNIX + 9),
            UNIX * 1000,
            UNIX * 10**9,
        ],
        ["2031-03-04 23:20:20", "2031-03-04 23:21:00", "2031-03-05 00:20:35", "2031-03-04", 0, None, "soon", 1e300],
    ),
    '{ now = true, timezone = "Europe/Berlin" }': (["2031-03-05 00:20:35", UNIX], ["2031-03-04 23:20:35"]),
    '{ now = true, timezone = "Europe/Berlin", days = 30 }': (["2031-04-04 00:20:35"], ["2031-04-04 01:20:35"]),
    '{ now = true, timezone = "any" }': (["2031-03-05 05:05:35"], ["2031-03-05 05:10:35", "2031-03-06 23:20:35"]),
    "{ now = true, tolerance = 600 }": (["2031-03-04 23:11:00"], ["2031-03-04 23:09:00"]),
    "{ today = true }": (["2031-03-04", "2031-03-04 08:00:00", 20310304], ["2031-03-05", "0001-01-01T00:00+14:00"]),
    '{ today = true, timezone = "Europe/Berlin" }': (["2031-03-05", "2031-03-04T23:00:00Z"], ["2031-03-04"]),
    '{ today = true, days = -4, format = "%d.%m.%Y" }': (["28.02.2031"], ["04.03.2031", "2031-02-28"]),
    '{ file = "{scan}" }': (
        [plain_value(SCAN), hashlib.sha1(SCAN).hexdigest(), f"data:image/png;base64,{base64.b64encode(SCAN).decode()}"],
        [plain_value(SCAN + b"."), "scan.png", "", None],
    ),
    '{ file = "list.json" }': (["[1,\r\n 2]"], ["[1, 2]"]),
    '["a", "{city}"]': ([["a", "Bonn (West)"], '["a","Bonn (West)"]'], [["Bonn (West)", "a"]]),
    '{ json = { address.city = "{city}", "tags.0" = { contains = "x" }, note = "{none}" } }': (
        [
            '{"id": 9, "address": {"city": "Bonn (West)"}, "tags": ["axe"]}',
            {"address": '{"city": "Bonn (West)"}', "tags": ["x"], "note": None},
        ],
        ['{"address": {"city": "Bonn"}, "tags": ["x"]}', '{"city": "Bonn (West)"}', "{", "[" * 100_000, None],
    ),
    ITEMS: (
        [{"items": [{"name": "Jam", "qty": 1}, {"name": "Tea", "qty": 2}]}],
        [{"items": [{"name": "Jam", "qty": 2}, {"name": "Tea", "qty": 1}]}, {"items": []}],
    ),
    '{ html = "Fish & chips to go" }': (
        ['<p data-key="x1">Fish&nbsp;&amp; <b>ch</b>ips</p><p>to<br>go</p><script>x</script>'],
        ["<p>Fish &amp; chips to go too</p>", '<p title="Fish & chips to go"></p>', None],
    ),
    '{ html = { contains = "menu", b = "Our", "a.out@href" = "/m" } }': (
        ['<b>See</b> <b>Our</b> <a class="x out" href="/m">menu</a>'],
        ['Our <a class="out" href="/m">menu</a>', '<b>Our</b> <a class="out" href="/n">menu</a>'],
    ),
    '{ json = { "0.value" = { html = "Hi" } } }': (['[{"value": "<p>Hi</p>"}]'], ['[{"value": "<p>Ho</p>"}]']),
}


@pytest.mark.parametrize("condition", VALUES)
def test_right_values_pass_and_wrong_ones_and_mutations_fail(case, condition):
    made, (right, wrong) = case(insert(condition)), VALUES[condition]
    for values, outcome in ((right, "verified"), (wrong, "wrong_value")):
        outcomes = [judged(made, {}, {"t": [{"id": 1, "c": value}]}).outcome for value in values]
        assert outcomes == [outcome] * len(values)
    for value in right:
        mutations = accepted(made, {}, {"t": [{"id": 1, "c": value}]})
        assert any(what.startswith("t.c ") for what in mutations)
        assert not any(mutations.values()), mutations


ODD = [
    "<![x]>",
    "<div>",
    f"&#{'9' * 5000};",
    "\x00",
    10**400,
    -0.0,
    True,
    [],
    {"address": []},
    "9999-12-31T23:59Z",
]
ODD += [
    r'{"address": {"city": "\ud800"}}',
    *(f'{{"address": {{"city": {"[" * n}{"]" * n}}}}}' for n in range(880, 1000, 7)),
]


@pytest.mark.parametrize("condition", VALUES)
def test_whatever_is_stored_gets_a_verdict(case, condition):
    made = case(insert(condition))
    assert {judged(made, {}, {"t": [{"id": 1, "c": value}]}).outcome for value in ODD} == {"wrong_value"}


@pytest.mark.parametrize(
    ("condition", "value", "what"),
    [
        ("{ pattern = '.+' }", "x", "t.c holds an unrelated text"),
        ("{ equals = 2, tolerance = 50 }", 2, "t.c is ten times what it should be"),
        ("{ now = true, tolerance = 1_000_000 }", UNIX, "t.c is three days early"),
        ("{ html = { p = { pattern = '.*' } } }", "<p>x</p>", "t.c at text in <p> holds an unrelated text"),
    ],
)
def test_a_condition_that_is_too_wide_is_a_false_accept(case, condition, value, what):
    assert accepted(case(insert(condition)), {}, {"t": [{"id": 1, "c": value}]})[what]


@pytest.mark.parametrize(
    ("condition", "value", "words"),
    [
        ('{ json = { a.b = "x" } }', '{"a": {"b": "y"}}', 't.c at a.b: expected "x", found "y"'),
        ('{ html = { "a@href" = "/x" } }', "<p>", 't.c at href in <a>: expected "/x", found no such part'),
        ("{ equals = 5, tolerance = 0.5 }", 6, "t.c: expected within 0.5 of 5, found 6"),
        ('{ file = "scan.png" }', "x", 't.c: expected the content of the file "scan.png", found other content'),
        ('{ json = { api_key = "one" } }', {"api_key": "two"}, "expected (hidden), found (hidden, different)"),
        ("{ today = true, days = 1 }", "x", "1 day after the day of the rollout (it ran from 2031-03-04 23:20:30 to"),
    ],
)
def test_evidence_says_what_was_expected(case, condition, value, words):
    assert words in evidence(judged(case(insert(condition)), {}, {"t": [{"id": 1, "c": value}]}))


def test_a_sensitive_column_shows_only_what_the_task_states(case):
    made = case(insert('{ json = { city = "{city}" } }'), '[sensitive]\nt = ["c"]')
    judgement = judged(made, {}, {"t": [{"id": 1, "c": {"city": "Ulm"}}]})
    assert evidence(judgement) == 't.c at city: expected "Bonn (West)", found (hidden)'
    assert judgement.expected == 'insert t c is JSON whose city is "Bonn (West)"'


def test_an_update_leaves_the_other_members_alone(case):
    members = '{ address.city = "{city}", saved = { any = true } }'
    made = case(f'{{ update = "t", where = {{ id = 1 }}, values = {{ c = {{ json = {members} }} }} }}')

    def row(city, street, saved):
        return {"t": [{"id": 1, "c": json.dumps({"address": {"city": city, "street": street}, "saved": saved})}]}

    before, right = row("Ulm", "High St", 1), row("Bonn (West)", "High St", 2)
    assert judged(made, before, right).outcome == "verified"
    words = 't.c at address.street: expected it to stay "High St", found "Low St"'
    assert evidence(judged(made, before, row("Bonn (West)", "Low St", 2))) == words
    assert accepted(made, before, right)["t.c has its address.street changed too"] is False


ORDERS = """[
    { insert = "orders", name = "one", values = { customer = 7 } },
    { insert = "orders", name = "two", values = { customer = 7 } },
    { insert = "lines", values = { order = { key_of = "one" }, item = "Tea" } },
    { insert = "lines", values = { order = { key_of = "two" }, item = "Jam" } },
]"""


@pytest.mark.parametrize(
    ("tea", "jam", "outcome"),
    [(2, 3, "verified"), (3, 2, "verified"), (2, 2, "wrong_value"), (1, 3, "wrong_record")],
)
def test_each_line_must_be_on_a_new_order_of_its_own(case, tea, jam, outcome):
    made = case(ORDERS, '[owners]\norders = "customer"\nlines = "order"')
    orders = [{"id": number, "customer": 7} for number in (1, 2, 3)]
    lines = [{"id": 1, "order": tea, "item": "Tea"}, {"id": 2, "order": jam, "item": "Jam"}]
    states = {"orders": orders[:1]}, {"orders": orders, "lines": lines}
    assert judged(made, *states).outcome == outcome
    assert outcome != "verified" or not any(accepted(made, *states).values())


def test_two_rows_can_refer_to_each_other_and_one_mistake_is_named_once(case):
    made = case("""[
        { insert = "pages", values = { title = "A", draft = { key_of = "drafts", column = "code" } } },
        { insert = "drafts", values = { code = { filled = true }, about = { json = { pk = { key_of = "pages" } } } } },
    ]""")

    def after(title, draft):
        drafts = [{"id": 1, "code": "x9", "about": '{"pk": "5"}'}]
        return judged(made, {}, {"pages": [{"id": 5, "title": title, "draft": draft}], "drafts": drafts})

    assert after("A", "x9").outcome == "verified"
    assert evidence(after("B", "x9")) == 'pages.title: expected "A", found "B"'
    assert evidence(after("A", "x8")) == 'pages.draft: expected the code of the new row of drafts ("x9"), found "x8"'
    with pytest.raises(InputError, match="key_of: table drafts has no column 'kode'"):
        misspelt = '{ insert = "pages", values = { draft = { key_of = "drafts", column = "kode" } } }'
        check_names(
            [case(f'[{misspelt}, {{ insert = "drafts", values = {{ about = "" }} }}]')],
            Snapshot({"pages": Table([], ("id",)), "drafts": Table([{"id": 1, "about": ""}], ("id",))}),
        )


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ('{ contain = "x" }', "unknown key 'contain'.*contains"),
        ('{ contains = "{none}" }', "every value would pass"),
        (r"{ pattern = '(a)\1' }", "invalid escape sequence.*no backreferences"),
        ("{ tolerance = 1 }", "`tolerance` goes with `equals`"),
        ('{ equals = "x", tolerance = 1 }', "for a number or a time"),
        ("{ equals = 1, tolerance = -1 }", "needs a number from 0"),
        ('{ now = true, timezone = "Europe/Berlim" }', "Europe/Berlin"),
        ('{ today = true, format = "%H:%M" }', "whole date"),
        ('{ today = true, format = "%d%d" }', "whole date"),
        ("{ now = false }", "can only be true"),
        ('{ key_of = "u" }', "names no expected insert: 'u'"),
        ('{ file = "scam.png" }', "none of the task's `files`.*scan.png"),
        ('{ html = { "p[" = "x" } }', "no CSS selector"),
        ("{}", "say what is expected"),
        ("{ json = { " + ".".join("a" * 30) + " = 1 } }", "nested more than 20 deep"),
    ],
)
def test_a_condition_that_makes_no_sense_is_refused_with_its_place(case, condition, message):
    with pytest.raises(InputError, match=rf"e\.toml: task t, expect\.values\.c.*{message}"):
        case(insert(condition))


def test_the_braces_of_a_pattern_ask_no_column_of_a_spreadsheet():
    assert list(names_in({"c": {"pattern": r"\d{4}\p{L}{2,}-{code}"}})) == ["code"]


def test_a_write_without_conditions_keeps_its_digest():
    assert digest_value(Write("insert", "t", {"c": 1})) == digest_value(
        {"op": "insert", "table": "t", "values": {"c": 1}}
    )
