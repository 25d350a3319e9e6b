"""What a model run refuses or says before it starts, and what a run without a model loads."""

import subprocess
import sys

import pytest

from testkit.command import assert_one_clear_line, in_process

pytestmark = pytest.mark.usefixtures("runs")


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"price": None}, "has no price"),
        ({"price": "3"}, "IN,OUT"),
        ({"price": "-1,2"}, "price cannot be"),
        ({"max_spend": None}, "needs a cap"),
        ({"max_spend": "nan"}, "max_spend cannot be"),
        ({"max_spend": "inf"}, "max_spend cannot be"),
        ({"send_unscrubbed": None}, "--scrub"),
        ({"send_unscrubbed": " "}, "needs a reason"),
        ({"scrubber": "absent:Thing"}, "No module named 'absent'"),
        ({"model": "gpt-4.1"}, "PROVIDER/NAME"),
        ({"model": None, "agent": "model"}, "needs --model"),
        ({"agent": "scripted"}, "calls no model"),
        ({"base_url": "http://127.0.0.01/v1"}, "http or https"),
        ({"base_url": "localhost:8080"}, "http or https"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "cannot hold a login"),
    ],
    ids=str,
)
def test_a_run_that_could_not_be_bounded_or_scrubbed_is_refused(provider, tmp_path, settings, word):
    assert_one_clear_line(in_process("run", *provider.flags(**{"max_spend": 5} | settings)), word)
    assert provider.calls == []
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_prints_the_plan_and_does_nothing(provider, tmp_path):
    done = in_process("run", *provider.flags(max_spend=5), "--repeats=10", "--dry-run")
    assert done.returncode == 0
    assert "at most 1,800 before retries" in done.stdout
    assert "worst case: $5.00, which is the cap" in done.stdout
    assert provider.calls == []
    assert list(tmp_path.iterdir()) == []


def test_the_orchestrator_loads_no_web_server_until_a_model_is_used():
    code = "import sys; from readproof.orchestrator import run, run_search; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "readproof.orchestrator.gateway.gateway" in loaded
    assert "uvicorn" not in loaded
    assert "starlette" not in loaded
    assert "aiohttp" not in loaded
