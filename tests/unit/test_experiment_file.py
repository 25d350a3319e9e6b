"""The settings of an experiment file."""

import pytest

from readproof.orchestrator import Experiment, InputError, load_experiment


def test_flags_win_over_the_file_and_its_paths_are_its_own(tmp_path):
    file = tmp_path / "experiment.toml"
    file.write_bytes(
        b'\xef\xbb\xbf\r\nharness = "mine"\r\nrepeats = 2\r\nmax-steps = 9\r\ntasks = ["mockmed/sort"]\r\n'
    )
    assert load_experiment(file, repeats=5) == Experiment(
        file=str(file), harness=str(tmp_path / "mine"), repeats=5, max_steps=9, tasks=("mockmed/sort",)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("repeat = 2", r"unknown key 'repeat' \(did you mean repeats\?\)"),
        ("repeats = 0", "repeats cannot be 0"),
        ('repeats = "two"', "repeats cannot be 'two'"),
        ('agent = "human"', "choose from"),
        ("repeats = ", "line 1|end of document"),
        ("tasks = " + "[" * 5000, "nested|levels"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, cause):
    (tmp_path / "e.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_experiment(tmp_path / "e.toml")
