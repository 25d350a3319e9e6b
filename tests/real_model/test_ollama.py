"""Ollama, a server that we did not write, accepts the first call of each example whose API it speaks.

The model is far too weak to do the task, and need not. Ollama has no Gemini API, so google-genai is not here.
"""

import os
import re
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from testkit.command import read_jsonl, wait_until
from testkit.gguf_file import cached
from tests.support.frameworks import provider_of, run_example

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Ollama takes tools only for a model whose template shows them. It cuts a longer prompt to the context's length,
# and a short context with one thread keeps a busy machine within the agents' own time limits.
MODELFILE = '''
PARAMETER num_ctx 256
PARAMETER num_thread 1
PARAMETER stop <|im_end|>
TEMPLATE """{{ if .Tools }}<|im_start|>system
You may call these tools: {{ range .Tools }}{{ .Function.Name }} {{ end }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
'''
ROUTES = {
    "browser_use_agent": "/v1/chat/completions",
    "openai_agents_sdk": "/v1/responses",
    "anthropic_computer_use": "/v1/messages",
    "codex_cli": "/v1/responses",
}

pytestmark = pytest.mark.real_model


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """The server's address and its log. It serves the model under the name `small`."""
    folder = tmp_path_factory.mktemp("ollama")
    (folder / "Modelfile").write_text(f"FROM {cached(MODEL)}{MODELFILE}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        root = f"http://127.0.0.1:{probe.getsockname()[1]}"
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_HOST": root, "OLLAMA_NO_CLOUD": "1"}
    log = folder / "server.log"

    def ready():
        assert server.poll() is None, log.read_text()
        with suppress(httpx.HTTPError):
            return httpx.get(root, trust_env=False).is_success

    with (
        log.open("w") as output,
        subprocess.Popen(["ollama", "serve"], env=env, stdout=output, stderr=output) as server,
    ):
        try:
            wait_until(ready)
            subprocess.run(["ollama", "create", "small"], cwd=folder, env=env, check=True, capture_output=True)
            yield root, log
        finally:
            server.terminate()


@pytest.mark.parametrize("example", ROUTES)
def test_the_first_call_is_accepted_and_its_usage_is_read(ollama, runs, example):
    (root, log), kind = ollama, provider_of(example)
    before = len(log.read_text())
    done = run_example(
        example,
        *(f"--model={kind}/small", f"--base-url={root}{'/v1' * (kind == 'openai')}", "--tasks=mockmed/plain"),
        # A made-up price, so that the ledger has something to count.
        *("--price=1,4", "--max-rollout-calls=1", "--max-output-tokens=16", "--call-timeout=600", "--max-seconds=900"),
        env={"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""},
        timeout=1200,
    )
    answered = re.findall(r'\| (\d{3}) \|.*POST +"([^"?]+)', log.read_text()[before:])
    assert answered == [("200", ROUTES[example])], done.stdout + done.stderr
    (charge,) = (entry for entry in read_jsonl(runs / "r" / "ledger.jsonl") if "basis" in entry)
    print(example, charge)
    assert charge["basis"] == "usage"
    assert 0 < charge["output_tokens"] <= 16
