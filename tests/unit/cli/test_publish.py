"""`readproof publish`"""

from testkit.command import assert_one_clear_line, in_process
from tests.support.journals import write_run


def test_an_error_is_published_only_on_the_record(runs, tmp_path):
    write_run(runs, "r", "PFRBE")
    assert_one_clear_line(in_process("publish", "r", "--out=p.html"), '"1 of 5 cases ended in ERROR', "c4: down")
    assert not (tmp_path / "p.html").exists()
    assert in_process("publish", "r", "--out=p.html", "--publish-anyway").returncode == 0
    page = (tmp_path / "p.html").read_text()
    assert all(words in page for words in ("Published with --publish-anyway", "BLOCKED: 1 of 5", "PARTIAL: 1 of 5"))
