import subprocess

import pytest


def test_a_unit_test_cannot_start_a_process():
    with pytest.raises(pytest.fail.Exception, match="may not start a process"):
        subprocess.run(["true"])
