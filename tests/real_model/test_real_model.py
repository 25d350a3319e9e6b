"""A real small model behind `llama-server` drives a rollout. It is too weak to succeed, and need not."""

import os
import socket
import subprocess
from contextlib import suppress
from decimal import Decimal

import httpx
import pytest

from readproof.journal.folder import RunFolder
from readproof.journal.ledger import read_ledger
from readproof.journal.outcomes import UNGRADED
from testkit.command import read_jsonl, readproof, verdicts, wait_until
from testkit.gguf_file import cached

MODEL = os.environ.get("TEST_MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")

pytestmark = pytest.mark.real_model


@pytest.fixture
def server(tmp_path):
    weights = cached(MODEL)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["llama-server", "-m", weights, "--host", "127.0.0.1", "--port", port, "-c", 4096, "-np", 1, "--temp", 0]

    def ready():
        assert process.poll() is None, (tmp_path / "server.log").read_text()
        with suppress(httpx.HTTPError):
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    with (tmp_path / "server.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        try:
            wait_until(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
            process.wait()


def test_legal_actions_counted_tokens_and_a_verdict(server, tmp_path):
    done = readproof(
        *("run", "--runs", tmp_path, "--run-id", "r", "--tasks", "mockmed/plain", "--harness", "careful"),
        *("--model", f"openai/{MODEL}", "--base-url", server, "--send-unscrubbed", "a local model"),
        # A made-up price, so that the ledger has something to count.
        *("--price", "1,4", "--max-spend", 1, "--max-steps", 6, "--max-output-tokens", 200),
        *("--call-timeout", 600, "--max-seconds", 1500),
        env={"OPENAI_API_KEY": ""},
        timeout=1800,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    folder = RunFolder(tmp_path / "r")
    (verdict,) = verdicts(folder.path)
    steps = read_jsonl(folder.rollout(verdict["case_id"], verdict["attempt"]).steps)
    for step in steps:
        print(step["input_tokens"], step["output_tokens"], step["action"], step["reason"][:100])
    print(verdict["outcome"], f"after {verdict['elapsed_ms'] / 1000:.0f} s")

    assert verdict["outcome"] not in UNGRADED
    assert steps
    assert all(step["action"] is not None for step in steps)
    assert all(step["input_tokens"] > 200 and step["output_tokens"] > 0 for step in steps)
    tokens = sum(step["input_tokens"] + 4 * step["output_tokens"] for step in steps)
    assert read_ledger(folder.ledger).spent == Decimal(tokens) / 10**6
