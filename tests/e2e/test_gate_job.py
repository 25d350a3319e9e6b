"""The GitHub Actions job in the manual, run the way that GitHub runs its steps."""

import os
import shutil
import subprocess

import yaml

from readproof.mockmed.tasks import HARNESSES
from testkit.command import BIN
from tests.support.docs import blocks


def test_the_job_stops_a_pull_request_that_makes_the_harness_careless(tmp_path):
    job = yaml.safe_load(blocks("docs/gate.md", "yaml")[0])["jobs"]["gate"]
    steps = {step.get("name"): step for step in job["steps"]}
    shutil.copytree(HARNESSES / "careful", tmp_path / "baseline" / "harness")
    shutil.copytree(HARNESSES / "base", tmp_path / "harness")
    (tmp_path / "experiment.toml").write_text('repeats = 2\nscreenshots = "none"\n')
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}

    def run(step):
        shell = ["bash", "-eo", "pipefail"] if step.get("shell") == "bash" else ["bash", "-e"]
        return subprocess.run([*shell, "-c", step["run"]], cwd=tmp_path, env=env, capture_output=True).returncode

    assert run(steps["Measure"]) == 0
    assert run(steps["Gate"]) == 2
    assert "| harmful writes | FAIL | 0 to 10 of 12" in (tmp_path / "summary").read_text()
