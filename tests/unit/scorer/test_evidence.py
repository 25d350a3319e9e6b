"""Evidence hides credentials and sensitive values, and nothing else."""

import msgspec
import pytest

from readproof.journal.case import Expected, Sensitive, Write
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot, Table
from readproof.scorer.judging.evidence import hide_stored
from readproof.scorer.judging.judge import judge

MARK = "q7Zk"
CREDENTIALS = [
    ("users", "password", f"{MARK} horse"),
    ("users", "PasswordHash", MARK),
    ("users", "_password", MARK),
    ("users", "apiKey", MARK),
    ("users", "remember_token", MARK),
    ("users", "otp_secret", MARK),
    ("web_session", "session_data", f".eJx{MARK}"),
    ("sessions", "ident", f"{MARK}aaaaaaaaaaaa"),
    ("authtoken_token", "key", f"{MARK}aaaaaaaaaaaa"),
    ("users", "x", f"pbkdf2_sha256$1000${MARK}$aaaaaaaaaaaaaaaa="),
    ("users", "x", f"$2b$12${MARK}aaaaaaaaaaaa"),
    ("users", "x", f"$argon2id$v=19$m=65536,t=3,p=4${MARK}$aaaa"),
    ("log", "x", f"was\n{{PBKDF2}}1000${MARK}$aaaa before"),
    ("log", "x", f"eyJhbGciOiJIUzI1NiJ9.{MARK}.aaaa"),
    ("log", "x", f"postgres://app:{MARK}@db/app"),
    ("mail", "body", f"Password: {MARK}\nRegards"),
    ("log", "x", f"/reset?token={MARK}&next=1"),
    ("log", "x", f"{MARK}9Xw2Lp0Rt5Vb8Nm3Hs6Jd"),
    ("log", "x", f'{{"user": "a", "access_token": "{MARK}"}}'),
    ("log", "x", f"-----BEGIN RSA PRIVATE KEY-----\n{MARK}\n"),
    ("log", "x", "a " * 70 + f"{MARK}9Xw2Lp0Rt5Vb8Nm3Hs6Jd"),
]
ORDINARY = [
    ("users", "password_changed_at", "2040-05-06T07:08:09"),
    ("users", "token_count", 1200),
    ("users", "passenger", "Bo Lind"),
    ("sessions", "notes", "Slept better in week 3"),
    ("sessions", "expires", "2040-05-06T07:08:09"),
    ("files", "path", "uploads/2040/05/annual-report-2039-final.pdf"),
    ("orders", "id", "3f2b8c1e-5a4d-4e9b-9c7a-1d2e3f4a5b6c"),
    ("orders", "note", "Costs $5, or $12$ in all"),
]


def judged(before, after, expected=None, sensitive=None):
    reads = (Snapshot({name: Table(rows, ("id",)) for name, rows in read.items()}) for read in (before, after))
    return judge(expected or Expected(), *reads, Termination("reported", "saved"), sensitive)


@pytest.mark.parametrize(("table", "column", "value"), CREDENTIALS, ids=lambda value: value[:20])
def test_a_credential_is_no_label_and_no_value(table, column, value):
    row = {column: value, "name": "A", "seen": 1, "id": 1}
    wanted = Expected((Write("insert", table, {column: value + "b"}),))
    judgements = [
        judged({table: []}, {table: [row]}),
        judged({table: []}, {table: [row]}, wanted),
        changed := judged({table: [row]}, {table: [row | {column: value.replace(MARK, MARK + "b")}]}),
        labelled := judged({table: [row]}, {table: [row | {"seen": 2}]}),
    ]
    assert MARK not in msgspec.json.encode(judgements).decode()
    assert "(hidden, different)" in changed.found
    assert labelled.found == f'update {table} (id=1, name="A") seen 1 -> 2'


@pytest.mark.parametrize(("table", "column", "value"), ORDINARY)
def test_an_ordinary_value_is_shown(table, column, value):
    found = judged({table: []}, {table: [{column: value}]}).found
    assert found == hide_stored(found) == f"insert {table} {column}={msgspec.json.encode(value).decode()}"


def test_a_setting_is_hidden_by_its_name():
    rows = [{"id": 1, "name": "smtp_password", "value": MARK}, {"id": 2, "name": "theme", "value": "dark"}]
    assert judged({"config": []}, {"config": rows}).found == (
        'insert config id=1, name="smtp_password", value=(hidden); insert config id=2, name="theme", value="dark"'
    )


def test_a_sensitive_column_shows_only_what_the_task_states():
    row, sensitive = {"id": 1, "name": "Bo Lind", "phone": "555-0100"}, Sensitive({"people": ("name", "phone")})
    expected = Expected((Write("update", "people", {"phone": "555-0111"}, {"id": 1}),))

    def result(phone, *log):
        return judged({"people": [row]}, {"people": [row | {"phone": phone}], "log": list(log)}, expected, sensitive)

    assert result("555-0111").found == 'update people (id=1) phone (hidden) -> "555-0111"'
    assert result("555-0122").checks[2].evidence == 'people.phone: expected "555-0111", found (hidden)'
    assert result("555-0111", {"what": "Changed Bo Lind"}).found.endswith('insert log what="Changed (hidden)"')


@pytest.mark.parametrize(("table", "column", "value"), CREDENTIALS, ids=lambda value: value[:20])
def test_evidence_that_was_stored_in_the_clear_is_hidden_for_showing(table, column, value):
    text = msgspec.json.encode(value).decode()
    for line in (
        f"undeclared: update {table} (id=1, {column}={text}) seen 1 -> 2",
        f"update of {table} also changed {column} null -> {text}",
        f"{table}.{column}: expected nothing, found {text}",
    ):
        assert MARK not in hide_stored(line)
        assert hide_stored(line).startswith(line.partition(column)[0])


def test_stored_evidence_that_was_cut_short_or_is_sensitive():
    line = f'insert web_session session_data="{(MARK * 50)[:159]}..., n=5; update people (id=1) name "Bo" -> "Al"'
    assert hide_stored(line, Sensitive({"people": ("name",)})) == (
        "insert web_session session_data=(hidden), n=5; update people (id=1) name (hidden) -> (hidden, different)"
    )
