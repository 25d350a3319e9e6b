"""The manual agrees with itself and with the code: links, flags, settings and the Python API."""

import importlib
import inspect
import json
import re
import shlex
import tomllib
from functools import partial

import pytest
import yaml

from readproof.cli.main import readproof
from readproof.journal.outcomes import REWARDS
from readproof.orchestrator.config.app import _AppSection, _StoreSection
from readproof.orchestrator.config.experiment import SETTINGS
from tests.support.docs import FENCE, PAGES, ROOT, all_blocks, commands

PARSERS = {
    "toml": tomllib.loads,
    "json": json.loads,
    "yaml": yaml.safe_load,
    "python": partial(compile, filename="example", mode="exec"),
}
API_MODULES = [
    "readproof.orchestrator",
    "readproof.workers",
    "readproof.orchestrator.adapters.gepa",
    "readproof.orchestrator.adapters.gymnasium",
    "readproof.orchestrator.adapters.harness2",
]


def prose(path):
    """The page without its code blocks, where a comment would look like a heading."""
    return FENCE.sub("", path.read_text())


def table_rows(text):
    """The cells of each row whose first cell is code."""
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| `")]


def api_tables():
    tables = re.findall(r"(?m)^\| In `(.*?)` \|.*\n((?:\|.*\n)+)", (ROOT / "docs/python.md").read_text())
    return {module: table_rows(table) for module, table in tables}


def documented_settings():
    """For each flag, the heading that it is under, its default and its meaning."""
    text = (ROOT / "docs/running.md").read_text().partition("\n## Settings\n")[2]
    return {
        re.match(r"`([\w-]+)", flag)[1]: (section.partition("\n")[0], default, meaning)
        for section in text.split("\n### ")[1:]
        for flag, default, meaning in table_rows(section)
    }


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(ROOT / page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target))
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in (ROOT / "README.md").read_text()] == []


def test_every_example_parses():
    examples = [(language, text) for page in PAGES for language, text in all_blocks(page) if language in PARSERS]
    assert {language for language, _ in examples} == set(PARSERS)
    for language, text in examples:
        assert PARSERS[language](text)


def test_every_readproof_command_is_accepted():
    """This also covers the commands that no test can run, such as those for a cluster."""
    lines = [line for page in PAGES for line in commands(page) if line.startswith("readproof ")]
    assert lines
    for line in lines:
        _, name, *words = shlex.split(line, comments=True)
        assert readproof.commands[name].make_context(name, words).args == []


def test_the_settings_page_has_every_flag_and_no_other():
    assert set(documented_settings()) == {setting.flag for setting in SETTINGS.values() if setting.commands}


@pytest.mark.parametrize("name", [name for name, setting in SETTINGS.items() if setting.commands])
def test_a_setting_is_documented_as_it_is_declared(name):
    setting = SETTINGS[name]
    group, default, meaning = documented_settings()[setting.flag]
    assert group == setting.group
    assert [choice for choice in setting.choices if f"`{choice}`" not in f"{default} {meaning}"] == []
    if setting.default is False:
        assert default == "off"
    elif setting.default is not None:
        assert default == f"`{str(setting.default).removesuffix('.0')}`"
    elif setting.unset.isdecimal():
        assert default == setting.unset


@pytest.mark.parametrize("section", [_AppSection, _StoreSection])
def test_the_experiment_page_has_every_key(section):
    rows = table_rows(prose(ROOT / "docs/experiment.md"))
    documented = {key for keys, *_ in rows for key in re.findall(r"`(\w+)`", keys)}
    assert set(section.__struct_fields__) - documented == set()


def test_the_scoring_page_has_every_outcome_with_its_reward():
    outcomes = prose(ROOT / "docs/scoring.md").partition("\n## Checks")[0]
    documented = {name.strip("`"): reward for name, _, reward, _ in table_rows(outcomes)}
    assert documented == {name: "none" if reward is None else f"{reward:g}" for name, reward in REWARDS.items()}


def test_the_python_page_has_a_table_for_each_public_module():
    assert list(api_tables()) == API_MODULES


@pytest.mark.parametrize("name", API_MODULES)
def test_the_python_page_has_every_public_name(name):
    module = importlib.import_module(name)
    listed = [word for names, _ in api_tables()[name] for word in re.findall(r"\w+", names)]
    assert sorted(listed) == sorted(module.__all__)
    assert all(getattr(module, word) for word in listed)


@pytest.mark.parametrize("name", API_MODULES)
def test_the_python_page_has_the_real_signatures(name):
    """The page may leave out private parameters at the end, if they have defaults."""
    module = importlib.import_module(name)
    text = " ".join(meaning for _, meaning in api_tables()[name])
    signatures = re.findall(r"`(?:await )?(\w+)\((.*?)\)`", text)
    assert signatures
    for function, written in signatures:
        shown = list(inspect.signature(eval(f"lambda {written}: None")).parameters.values())
        parameters = inspect.signature(getattr(module, function)).parameters.values()
        real = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        assert shown == real[: len(shown)], function
        assert [parameter.name for parameter in real[len(shown) :] if parameter.default is parameter.empty] == []


@pytest.mark.parametrize("name", API_MODULES[:2])
def test_the_python_page_has_the_real_fields(name):
    module = importlib.import_module(name)
    rows = [(names, re.search(r"Its fields (are|include) (.*?)\.", meaning)) for names, meaning in api_tables()[name]]
    described = {names.strip("`"): fields for names, fields in rows if fields}
    assert described
    for struct, fields in described.items():
        shown, real = set(re.findall(r"`(\w+)`", fields[2])), set(getattr(module, struct).__struct_fields__)
        assert shown - real == set(), struct
        if fields[1] == "are":
            assert real - shown == set(), struct
