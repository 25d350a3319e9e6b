"""A task's rows, as spreadsheets and people save them."""

from pathlib import Path

import pytest

from readproof.orchestrator import InputError, load_experiment
from readproof.orchestrator.config.suite import load_suite

EXPERIMENT = """
app.command = "serve {port}"
store.sqlite = "db"
[[task]]
name = "t"
instruction = "INSTRUCTION"
expect = "stop"
rows = "ROWS"
"""
CLEAN = 'name,daily_dose,note\nAda,2.5,"Rest; ice, then heat"\nBen,10,Walk\n'
TOLD = ["Ada|2.5|Rest; ice, then heat", "Ben|10|Walk"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def told(text, instruction="{name}|{daily_dose}|{note}", file="rows.csv"):
    Path(file).write_bytes(text.encode())
    Path("e.toml").write_text(EXPERIMENT.replace("INSTRUCTION", instruction).replace("ROWS", file))
    suite = load_suite(load_experiment("e.toml"))
    return [suite.case("t", seed).instruction for seed in range(suite.rows("t"))]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        'name;daily_dose;note\r\nAda;2.5;"Rest; ice, then heat"\r\nBen;10;Walk\r\n',
        '"name";"daily_dose";"note"\n"Ada";"2.5";"Rest; ice, then heat"\n"Ben";"10";"Walk"',
        "name\tdaily_dose\tnote\nAda\t2.5\tRest; ice, then heat\nBen\t10\tWalk\n",
        "\ufeffsep=|\r\nname|daily_dose|note\r\nAda|2.5|Rest; ice, then heat\r\nBen|10|Walk\r\n",
        f"sep=,\n{CLEAN}",
        f"Doses in March,,\n,,\n{CLEAN}",
        f"# Exported: Monday, 2 March; by Ada\nName\nWho,What,\n{CLEAN},,\n",
        CLEAN.replace("name,daily_dose,note", "NAME, Daily Dose ,Note,"),
    ],
    ids=lambda text: text[:16],
)
def test_it_gives_what_a_clean_file_gives(text):
    assert told(text) == TOLD


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CLEAN}Total,12.5,\n", r"line 4 \('Total', '12.5'\) looks like a row of totals.*delete that line"),
        (f"{CLEAN}TOTAL:,,\n", "line 4 .* totals"),
        (f"{CLEAN},12.5,\n", "line 4 .* totals"),
        (f"{CLEAN}Total for March,12.5,\n", "line 4 .* totals"),
        (f"Title\n{CLEAN}Subtotal,12.5,\nCy,1,Sleep\n", "line 5 .* totals"),
        (CLEAN.replace("note\n", "note\n,drops,\n"), r"line 2 \('drops'\) looks like a row of units"),
        (CLEAN.replace("note\n", "note\n(text),mg,-\n"), "line 2 .* units"),
        (CLEAN + CLEAN, "line 4 .* the column names again"),
        (f"{CLEAN}Printed on Monday\n", "line 4: 1 cells under 3 column names on line 1"),
        ("sep=;\nname;daily_dose;note\nAda;2,5;Rest\n", "line 3: the comma in '2,5' may be a decimal sign; write"),
        (CLEAN.replace("10", "#DIV/0!"), "line 3: #DIV/0! is a formula's error"),
        ("\nname;daily_dose;notes\nAda;1;x\n", r"line 2: the task uses \{note\}, but no column .*did you mean notes"),
        ('"name,daily_dose,note\n', "line 1: .*check its quotes"),
    ],
    ids=lambda text: text[-20:],
)
def test_what_is_unclear_is_refused_with_its_file_line_and_cause(text, cause):
    with pytest.raises(InputError, match=f"^rows.csv {cause}"):
        told(text)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("note\nRest; ice\nWalk; swim\n", ["Rest; ice", "Walk; swim"]),
        (",note\n0,Rest\n1,Walk\n", ["Rest", "Walk"]),
        ("note,litres\nShell,40\nTotal,35\n", ["Shell", "Total"]),
        ("id,note,more\n1,Rest,x\n2,Walk,y\n3,Swim,\n", ["Rest", "Walk", "Swim"]),
        ("id,note\n1,Shell\n2,Esso\n3,Total\n", ["Shell", "Esso", "Total"]),
        ("note,dose\nRest,n/a\nWalk,5\n", ["Rest", "Walk"]),
        ("note\nmg\nml\n", ["mg", "ml"]),
        ('note,n\n"2,5",1\n', ["2,5"]),
        ("Note,note\nA,b\n", ["b"]),
    ],
)
def test_cases_that_only_look_like_something_else_are_kept(text, notes):
    assert told(text, "{note}") == notes


def test_a_json_line_without_a_parameter_is_named():
    with pytest.raises(InputError, match=r"rows.jsonl line 3: the task uses \{note\}, but no key"):
        told('{"note": "a"}\n\n{"text": "b"}\n', "{note}", "rows.jsonl")


def test_a_literal_brace_is_to_be_doubled():
    with pytest.raises(InputError, match=r"double each brace.*\{\{1\}\}"):
        told(CLEAN, "Click {1} Open")
    assert told(CLEAN, "{{1}} {name}") == ["{1} Ada", "{1} Ben"]


@pytest.mark.parametrize(
    ("value", "name"), [('\xa0"a"', "no-break space"), ("\u201ca\u201d", "left double quotation mark")]
)
def test_a_character_that_only_looks_right_in_toml_is_named(value, name):
    Path("e.toml").write_text(f"# Pasted\r\nharness = {value}", encoding="utf-8")
    with pytest.raises(InputError, match=f"line 2, column 11.*{name}"):
        load_experiment("e.toml")
