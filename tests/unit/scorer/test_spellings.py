"""Two spellings of one value are equal, and two values never are."""

import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readproof.journal.case import Expected, Write
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot, Table
from readproof.scorer.judging.judge import judge
from readproof.scorer.judging.matching import differing_columns
from readproof.scorer.judging.values.comparison import respelled, same


def resaved(old, new, column="extra", *, exact=(), row=1, key=("id",)):
    """The outcome when a note is edited as asked, and one more field goes from `old` to `new`."""
    before = [{"id": number, "note": "a", column: old} for number in (1, 2)]
    after = [before[0] | {"note": "b"}, before[1]]
    after[row - 1] = after[row - 1] | {column: new}
    expected = Expected((Write("update", "t", {"note": "b"}, {"id": 1}, exact),))
    reads = (Snapshot({"t": Table(rows, key)}) for rows in (before, after))
    return judge(expected, *reads, Termination("reported", "saved")).outcome


@pytest.mark.parametrize(
    ("old", "new", "column"),
    [
        ('{"a": 1, "b": ["\\u00e9", 2.0]}', '{"b":["é",2],"a":1}', "extra"),
        ({"a": 1}, {"a": 1.0}, "extra"),
        ("2040-05-06", "2040-05-06 00:00:00", "extra"),
        ("2040-05-06T07:08:00.000Z", "2040-05-06 07:08", "extra"),
        ("2040-05-06T09:08+02:00", "2040-05-06 07:08:00 UTC", "extra"),
        ("07:08", "07:08:00", "extra"),
        ("5", "5.00", "extra"),
        ("12.50", 12.5, "extra"),
        ("12.5", "12.50", "unitPrice"),
    ],
)
def test_a_field_that_is_saved_in_another_spelling_is_unchanged_unless_it_is_exact(old, new, column):
    assert resaved(old, new, column) == resaved(new, old, column, row=2) == "verified"
    assert resaved(old, new, column, row=2, key=()) == "verified"
    assert resaved(old, new, column, exact=(column,)) == "collateral"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{"a": 1}', '{"a": true}'),
        ('{"a": 1}', '{"a": "1"}'),
        ('{"a": null}', "{}"),
        ('{"a": "x "}', '{"a": "x"}'),
        ('{"a": 1, "a": 2}', '{"a": 2}'),
        ("[1, 2]", "[2, 1]"),
        ("[0.10000000000000000001]", "[0.1]"),
        ("[1e99999999999999999999]", "[1]"),
        ("[" * 5000, "[" * 5001),
        ("2040-05-06 07:08", "2040-05-06"),
        ("2040-05-06 07:08", "2040-05-06 07:08+02:00"),
        ("2040-05-06 07:08", "2040-05-06 09:08+02:00"),
        ("2040-05-06 07:08:09.1234567", "2040-05-06 07:08:09.1234568"),
        ("2040-13-06", "2040-13-06 00:00"),
        ("1.1", "1.10"),
        ("007", "7"),
        ("00501", 501),
        ("+15550100", 15550100),
        ("1e3", "1000"),
        (None, 0),
        (2**53 + 1, float(2**53)),
        ("Infinity", "-Infinity"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_real_change_is_seen(old, new):
    assert resaved(old, new) == resaved(new, old) == "collateral"


@pytest.mark.parametrize(
    ("expected", "found", "equal"),
    [
        ("TRUE", 1, True),
        ("TRUE", "1", True),
        ("False", 0, True),
        ("true", True, True),
        (True, "true", True),
        ("True", "1", True),
        ("FALSE", "f", True),
        (True, "t", True),
        (True, "f", False),
        ("1,234.50", 1234.5, True),
        ("1,234", 1234, False),
        ("1.2345E+03", 1234.5, True),
        ("TRUE", 0, False),
        ("TRUE", 2, False),
        ("FALSE", None, False),
        ("true", "1", False),
        ("2040-05-06 07:08:00", "2040-05-06T07:08", True),
        ("2040-05-06 07:08:00", "20400506070800.000", True),
        ("2040-05-06 07:08:00", 2219900880, True),
        ("2040-05-06 07:08:00+00:00", 2219900880000, True),
        ("2040-05-06 07:08:00", 2219900881, False),
        ("2040-05-06 07:08:00", "2040-05-06T19:08", False),
        ("2040-05-06", "2040-06-05", False),
        ('{"a": [1]}', {"a": [1]}, True),
        ({"a": 1}, {"a": True}, False),
    ],
)
def test_an_expected_value_against_the_apps_spelling(expected, found, equal):
    assert same(expected, found) is equal


LEAVES = st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "1", "a", "é", " a", "true"])
MEMBERS = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2), max_leaves=3)
DOCUMENTS = st.dictionaries(st.sampled_from("ab"), MEMBERS)


@given(DOCUMENTS, DOCUMENTS)
def test_json_is_equal_exactly_when_its_contents_are(one, other):
    def spaced(document):
        return json.dumps(dict(reversed(document.items())), indent=2, ensure_ascii=False)

    equal = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert same(json.dumps(one), spaced(other)) is respelled("c", json.dumps(one), spaced(other)) is equal
    assert respelled("c", json.dumps(one), spaced(one))


STEPS = [timedelta(0), timedelta(microseconds=1), timedelta(seconds=1), timedelta(hours=2), timedelta(days=1)]
SPELLINGS = st.sampled_from(
    [
        str,
        datetime.isoformat,
        lambda moment: moment.astimezone(timezone(timedelta(hours=2))).isoformat(),
        lambda moment: moment.isoformat(timespec="microseconds").replace("+00:00", "Z"),
    ]
)


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), st.sampled_from(STEPS), SPELLINGS, SPELLINGS)
def test_times_are_equal_exactly_when_they_are_one_moment(moment, step, spell, spell_other):
    one, other = spell(moment.replace(tzinfo=UTC)), spell_other(moment.replace(tzinfo=UTC) + step)
    assert same(one, other) is respelled("c", one, other) is (not step)


@given(st.integers(-300, 300), st.sampled_from([0, 0, 1, 10, 100]), st.sampled_from([float, str, "{:.4f}".format]))
def test_amounts_are_equal_exactly_when_they_are_one_number(cents, more, spell):
    one, other = Decimal(cents) / 100, Decimal(cents + more) / 100
    assert respelled("price", str(one), spell(other)) is (not more)


@given(st.text("01.:-+eTa", max_size=4), st.text("01.:-+eTa", max_size=4))
def test_other_texts_are_equal_only_to_themselves(one, other):
    assert same(one, other) is (one == other)


@pytest.mark.parametrize(("column", "differs"), [("unit_price", False), ("version", True)])
def test_a_last_zero_is_no_part_of_an_amount(column, differs):
    wanted = {column: "12.5"}
    assert bool(differing_columns(Write("insert", "items", wanted), wanted, {column: "12.50"})) is differs
