"""What a command loads. Imports are most of the time of a short command."""

import subprocess
import sys

from tests.support.journals import write_run


def test_a_report_loads_no_other_command_and_no_judge(tmp_path):
    write_run(tmp_path, "r", "PF")
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import readproof.cli.__main__"
    command = [sys.executable, "-c", code, "report", "r", "--runs", tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("PASS 1 of 2 graded")
    loaded = set(printed.split())
    assert {name for name in loaded if ".cli.commands." in name} == {"readproof.cli.commands.reports"}
    assert not loaded & {"cryptography", "readproof.scorer.judging"}
