"""Writing advice into experiment files of every layout."""

import codecs
import tomllib

import pytest

from readproof.common.errors import InputError
from readproof.journal.case import Noise
from readproof.orchestrator.audit.advice import Advice, NewWrite, TaskAdvice
from readproof.orchestrator.audit.analysis.columns import Added, Filled, Pinned
from readproof.orchestrator.audit.apply import apply_advice

APP = '# Über this file\n[app]\ncommand = "app {port}"   # as it is\n\n'
TASK = '[[task]]\nname = "add"  # the first\ninstruction = "Add it."\n'
LAST = '\n# The second task\n[[task]]\nname = "stop"\ninstruction = "Stop."\nexpect = "stop"\n'
EXPECTS = [
    'expect = { insert = "visits", values = { note = "Hi" } }  # why\n',
    'expect = [\n    { insert = "visits", values = { note = "Hi" } },  # why\n]\n',
    'expect = [{insert="visits",values={note="Hi"}}]  # why\n',
    '[[task.expect]]\ninsert = "visits"  # why\nvalues = { note = "Hi" }\n',
    '[[task.expect]]\ninsert = "visits"\nvalues.note = "Hi"  # why\n',
    '[task.expect]\ninsert = "visits"  # why\n[task.expect.values]\nnote = "Hi"\n',
    '# why\nexpect.insert = "visits"\nexpect.values.note = "Hi"\n',
]
NOISES = [
    "",
    '[noise]\n# mine\nvisits.insert = ["at"]  # the time\n\n# Tasks\n',
    '[noise]\nvisits.insert = ["at"]\nother.insert = true  # mine\nvisits.delete = false\n\n',
    '[noise]\nvisits = { insert = ["at"] }  # mine\n\n',
    '[noise.visits]\ninsert = ["at"]  # mine\n\n',
    '[noise]\nvisits.insert = [\n    "at",  # mine\n    # "seen",\n]\n\n',
    '[noise]\nvisits.update.columns = ["seen"]  # mine\nvisits.update.where.id = 1  # and mine\n\n',
]
ADVICE = Advice(
    tasks={
        "add": TaskAdvice(
            values={0: ("visits", {"kind": Pinned('a "b"\n')})},
            writes=[NewWrite("update", "wards", {"id": Pinned(1)}, {"count": Added(1)})],
        )
    },
    noise=[
        Noise("visits", ("insert",), ("at", "uuid")),
        Noise("visits", ("update",), ("seen",), {"id": 1}),
        Noise("app log", ("insert",)),
    ],
    settle=3,
)


def applied(tmp_path, text, advice=ADVICE):
    file = tmp_path / "e.toml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    apply_advice(file, file.read_bytes(), advice)
    return file.read_bytes()


@pytest.mark.parametrize(
    ("noise", "expect"), [*((NOISES[0], one) for one in EXPECTS), *((one, EXPECTS[0]) for one in NOISES[1:])]
)
def test_every_layout_keeps_its_comments(tmp_path, noise, expect):
    original = APP + noise + TASK + expect + LAST
    text = applied(tmp_path, original).decode()
    written = tomllib.loads(text)
    assert written["app"]["settle"] == 3
    assert written["task"][0]["expect"] == [
        {"insert": "visits", "values": {"note": "Hi", "kind": 'a "b"\n'}},
        {"update": "wards", "where": {"id": 1}, "values": {"count": {"add": 1}}},
    ]
    assert written["noise"]["app log"] == {"insert": True}
    assert written["noise"]["visits"]["insert"] == ["at", "uuid"]
    assert written["noise"]["visits"]["update"] == {"columns": ["seen"], "where": {"id": 1}}
    assert [line.partition("#")[2] for line in text.splitlines() if "#" in line] == [
        line.partition("#")[2] for line in original.splitlines() if "#" in line
    ]
    assert LAST in text
    assert "# Tasks" not in original or "# Tasks\n[[task]]" in text


@pytest.mark.parametrize(
    "expect",
    ['expect = { delete = "visits", where = { id = 1 } }\n', '[[task.expect]]\ndelete = "visits"\nwhere.id = 1\n'],
)
def test_a_delete_becomes_an_update(tmp_path, expect):
    advice = Advice(tasks={"add": TaskAdvice(soft_deletes={0: ("visits", {"gone": Filled()})})})
    written = tomllib.loads(applied(tmp_path, APP + TASK + expect, advice).decode())["task"][0]["expect"]
    wanted = {"update": "visits", "where": {"id": 1}, "values": {"gone": {"filled": True}}}
    assert written in (wanted, [wanted])


def test_a_where_for_a_whole_table_does_not_narrow_the_new_rules(tmp_path):
    noise = '[noise.visits]\ndelete = true\nwhere = { kind = "# draft" }  # mine\n\n'
    text = applied(tmp_path, APP + noise + TASK + EXPECTS[0]).decode()
    assert tomllib.loads(text)["noise"]["visits"] == {
        "insert": ["at", "uuid"],
        "update": {"columns": ["seen"], "where": {"id": 1}},
        "delete": {"where": {"kind": "# draft"}},
    }
    assert "# mine" in text


def test_a_byte_order_mark_and_crlf_are_kept(tmp_path):
    text = APP + NOISES[1] + TASK + EXPECTS[0]
    plain = applied(tmp_path, text)
    assert applied(tmp_path, codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()) == codecs.BOM_UTF8 + plain.replace(
        b"\n", b"\r\n"
    )


def test_a_link_and_the_files_mode_are_kept(tmp_path):
    real, link = tmp_path / "real.toml", tmp_path / "link.toml"
    real.write_text(APP + TASK + EXPECTS[0])
    real.chmod(0o640)
    link.symlink_to(real)
    apply_advice(link, link.read_bytes(), ADVICE)
    assert "settle = 3" in real.read_text()
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert sorted(tmp_path.iterdir()) == [link, real]


def test_nothing_is_written_over_an_edit_or_if_the_result_would_be_refused(tmp_path):
    file, text = tmp_path / "e.toml", APP + TASK + EXPECTS[0]
    file.write_text(text)
    with pytest.raises(InputError, match="edited meanwhile"):
        apply_advice(file, b"", ADVICE)
    bad = Advice(tasks={"add": TaskAdvice(values={0: ("visits", {"kind": Pinned("{nothing}")})})})
    with pytest.raises(InputError, match=r"which is unchanged: .*no parameter 'nothing'"):
        apply_advice(file, file.read_bytes(), bad)
    assert file.read_text() == text
