"""Procedures, and the folder of a harness that has them."""

import shutil
from pathlib import Path

import pytest

from readproof.common.errors import InputError
from readproof.common.secrets import Secrets
from readproof.journal.harness import Harness
from readproof.journal.screen import MORE_BELOW, Control, Screen
from readproof.journal.steps import Call, Click, Scroll, Type
from readproof.orchestrator.config.harness import enforced_parts, read_harness
from readproof.workers.harness.procedures import MAX_ACTIONS, ProcedureHalt, ProcedureRun
from readproof.workers.masking import Masker

EXAMPLE = Path(__file__).parents[3] / "examples/enforced"
BILL = """
steps = [{ click = "Open", in = "{who}" }, { type = "{item}", into = "Item" }, { select = "{terms}", from = "Terms" }]
parameters = { who = "The customer.", item = "", terms = { options = ["Net 30"] } }
"""
GIVEN = {"who": "Ann", "item": "{who}", "terms": "Net 30"}
LIST = Screen("", "", "", (Control(1, "link", "Open", context="Ann | 1"), Control(2, "link", "Open", context="Bo | 1")))
FORM = Screen("", "", "", (Control(1, "textbox", "Item"),))


def procedures(text, name="bill"):
    return enforced_parts(Harness({f"procedures/{name}.toml": text})).procedures


def test_an_argument_stays_text_and_a_halt_says_what_was_done():
    run = ProcedureRun(procedures(BILL), Call("bill", GIVEN))
    assert [run.advance(screen).action for screen in (LIST, FORM)] == [Click(1), Type(1, "{who}")]
    with pytest.raises(ProcedureHalt, match=r"bill halted at step 3 of 3: .*'Terms'.*were carried out"):
        run.advance(FORM)


def test_it_halts_where_two_rows_fit():
    with pytest.raises(ProcedureHalt, match=r"step 1 of 3: 2 controls .*No other step was taken"):
        ProcedureRun(procedures(BILL), Call("bill", GIVEN | {"who": "1"})).advance(LIST)


def test_it_does_not_scroll_for_ever():
    run, endless = ProcedureRun(procedures(BILL), Call("bill", GIVEN)), Screen("", "", "", note=MORE_BELOW)
    assert {run.advance(endless).action for _ in range(MAX_ACTIONS)} == {Scroll("down")}
    with pytest.raises(ProcedureHalt, match="has taken 300 actions"):
        run.advance(endless)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (Call("bil", GIVEN), "did you mean bill?"),
        (Call("bill", {"who": "Ann"}), "its arguments are who, item, terms, and it was given who"),
        (Call("bill", GIVEN | {"terms": "Net 60"}), "terms must be one of 'Net 30'"),
        (Call("bill", GIVEN | {"who": " "}), "is empty"),
    ],
)
def test_a_wrong_call_is_refused_before_its_first_step(call, cause):
    with pytest.raises(ProcedureHalt) as halt:
        ProcedureRun(procedures(BILL), call)
    assert cause in str(halt.value)


def test_parameters_that_are_not_declared_are_those_of_the_steps():
    (found,) = procedures('[[steps]]\ntype = "{b} {{c}} {a}"\ninto = "{b}"')
    assert [parameter.name for parameter in found.procedure.parameters] == ["b", "a"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("click", BILL, "is the name of an action"),
        ("my bill", BILL, "a procedure's name must start with a letter"),
        ("bill", "steps = []", "must have from 1 to 100"),
        ("bill", 'step = [{ click = "a" }]', "did you mean steps?"),
        ("bill", 'steps = [{ clik = "a" }]', "step 1: unknown key 'clik'"),
        ("bill", 'steps = [{ done = "saved" }, { click = "a" }]', "only be the last step"),
        ("bill", 'steps = [{ click = "{a}" }]\nparameters = ["b"]', "there is no parameter 'a'"),
        ("bill", 'steps = [{ click = "{a}" }]\nparameters = ["a", "b"]', "no step uses the parameter b"),
        ("bill", 'steps = [{ click = "{a b}" }]', "a parameter's name must"),
    ],
)
def test_a_mistake_is_named_with_its_file(name, text, cause):
    with pytest.raises(InputError, match=rf"^procedures/{name}\.toml") as error:
        procedures(text, name)
    assert cause in str(error.value)


def test_a_harness_is_the_same_however_its_files_were_saved(tmp_path):
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "h"))
    for file in folder.rglob("*.toml"):
        file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b"\n\n", b"\n\n\n").replace(b"\n", b"\r\n"))
    (folder / "procedures/._record_encounter.toml").write_bytes(b"\x00\x05\x16\xff")
    assert read_harness(folder) == read_harness(EXAMPLE)
    assert read_harness(folder).text == (EXAMPLE / "AGENTS.md").read_text()


def test_an_error_names_the_line_of_the_file_and_a_misnamed_file_is_pointed_out(tmp_path, caplog):
    (tmp_path / "AGENTS.md").write_text("Work.")
    (tmp_path / "guard.toml").write_text("\n\n\n\nnot toml")
    assert list(read_harness(tmp_path).files) == ["AGENTS.md"]
    assert "Should it be called guards.toml?" in caplog.text
    (tmp_path / "guard.toml").rename(tmp_path / "guards.toml")
    with pytest.raises(InputError, match=r"guards\.toml: .*line 5"):
        read_harness(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('steps = [{ back = true }, { press = "Entr" }]', "step 2: there is no key 'Entr'"),
        ('steps = [{ click = "" }]', "step 1: only the text to type or select can be empty"),
        ('[parameters]\na = ""\nsteps = [{ click = "{a}" }]', "move it above that line"),
    ],
)
def test_a_file_that_no_call_could_follow_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        procedures(text)


def test_a_stray_file_among_the_procedures_is_warned_of(tmp_path, caplog):
    folder = shutil.copytree(EXAMPLE, tmp_path / "h")
    for name in ("bill.yaml", ".DS_Store", "record_encounter.toml~"):
        (folder / "procedures" / name).touch()
    read_harness(folder)
    assert [record.args[0].name for record in caplog.records] == ["bill.yaml"]


def test_an_argument_for_a_password_field_is_masked_whatever_its_label():
    call, mask = Call("bill", {"wort": "geheim-123"}), Masker(Secrets({}))
    screen = Screen("", "", "", (Control(1, "password", "Kennwort"),))
    mask.note_script(ProcedureRun(procedures('steps = [{ type = "{wort}", into = "Kennwort" }]'), call).script, screen)
    assert "geheim" not in str(mask.action(call, screen))
