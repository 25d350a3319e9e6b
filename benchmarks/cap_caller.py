"""The agent of the cap benchmark's streams. It calls the gateway from several threads until it is refused.

python cap_caller.py DIALECT [hang-up]
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from urllib.error import HTTPError
from urllib.request import Request, urlopen

THREADS = 8
PROMPT = "Write at length. " * 400


def request(dialect):
    """None of these names an output limit that the provider could do without, and Chat does not ask for its usage."""
    env, turns = os.environ, [{"role": "user", "content": PROMPT}]
    streamed = {"model": "any", "stream": True}
    if dialect == "gemini":
        url = f"{env['GOOGLE_GEMINI_BASE_URL']}/v1/models/any:streamGenerateContent?alt=sse"
        headers, body = {"x-goog-api-key": env["GEMINI_API_KEY"]}, {"contents": [{"parts": [{"text": PROMPT}]}]}
    elif dialect == "messages":
        url = f"{env['ANTHROPIC_BASE_URL']}/v1/messages"
        headers = {"x-api-key": env["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
        body = streamed | {"messages": turns, "max_tokens": 64_000, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    else:
        path, field = ("chat/completions", "messages") if dialect == "chat" else ("responses", "input")
        url = f"{env['OPENAI_BASE_URL']}/{path}"
        headers, body = {"Authorization": f"Bearer {env['OPENAI_API_KEY']}"}, streamed | {field: turns}
    return Request(url, json.dumps(body).encode(), headers | {"Content-Type": "application/json"})


def call_until_refused(dialect, hangs_up):
    for number in count():
        try:
            with urlopen(request(dialect)) as answer, suppress(HTTPException, ConnectionError):
                answer.read(200 if hangs_up and number % 2 else None)
        except HTTPError as error:
            if error.code < 500:
                return


if __name__ == "__main__":
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(call_until_refused, [sys.argv[1]] * THREADS, ["hang-up" in sys.argv] * THREADS))
    print("readproof: stopped")
