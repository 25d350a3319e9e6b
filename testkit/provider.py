"""A paid provider on loopback, in all three formats. It makes its own bill, by its own count of tokens."""

import json
import re
import threading
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
PRICE = (Decimal(3), Decimal(15))
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "GOOGLE_API_KEY": KEY}


def careful(prompt):
    """A model that knows MockMed's flow and only ever repeats what it was shown."""
    name, born = re.search(r"encounter for (.+?) \(date of birth (.+?)\)", prompt).groups()
    kind, note = re.search(r'Record a (\S+) .* The note is: "(.*)"', prompt).groups()
    steps, screen = prompt.split("Your steps so far:")[1].split("The screen now:")

    def control(pattern):
        found = re.search(rf"^\[(\d+)\] {pattern}", screen, re.M | re.I)
        return found and int(found[1])

    def act(do, **fields):
        return json.dumps({"reason": f"For {name}.", "action": {"do": do, **fields}})

    if control('link "Open chart"'):
        row = control(f'link "Open chart" in: {re.escape(name)} \\| {re.escape(born)}')
        return act("click", control=row) if row else act("done", report="stopped")
    if new := control('link "New encounter"'):
        return act("done", report="saved") if note in screen else act("click", control=new)
    if "Save encounter" in steps:
        return act("click", control=control('link "Back to chart"'))
    if not control(f'radio "[^"]*{kind}[^"]*" \\(checked'):
        return act("click", control=control(f'radio "[^"]*{kind}'))
    if not control('textbox "Note" value='):
        return act("type", control=control('textbox "Note"'), text=note)
    return act("click", control=control('button "Save'))


@dataclass
class Call:
    """A request, and the answer that it is about to get. A test's `meddle` may change the answer."""

    number: int
    path: str
    headers: dict
    body: dict
    input_tokens: int
    output_tokens: int
    answer: dict
    status: int = 200
    answer_headers: dict = field(default_factory=dict)
    billed: bool = True
    drip: bool = False
    dripped: bool = False

    def refuse(self, status, error, **headers):
        self.status, self.answer, self.billed = status, {"error": error}, False
        self.answer_headers = {name.replace("_", "-"): value for name, value in headers.items()}


class Provider(ThreadingHTTPServer):
    """A mock provider. `brain` gives the reply to a prompt, `meddle` can change a `Call`, and `released` ends waits."""

    request_queue_size = 256

    def __init__(self, brain=careful, meddle=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.brain = brain
        self.meddle = meddle
        self.latency = 0
        self.calls = []
        self.bill = Decimal(0)
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.released = threading.Event()
        self.root = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *error):
        self.released.set()
        self.shutdown()
        self.server_close()

    def gather(self, count):
        """Answer the first call, which goes alone, and then none until `count` are waiting."""

        def meddle(call):
            self.latency = 0 if call.number == 1 else 120
            if call.number == count + 1:
                self.released.set()

        self.meddle = meddle

    def reply(self, body):
        return self.brain(texts(body)[-1])

    def handle_error(self, request, address):
        """Callers hang up on purpose here."""

    def settings(self, kind="openai", **more):
        base = f"{self.root}/v1" if kind == "openai" else self.root
        return {"model": f"{kind}/mock-1", "base_url": base, "price": "3,15", "send_unscrubbed": "a mock"} | more

    def flags(self, kind="openai", **more):
        settings = {name.replace("_", "-"): value for name, value in self.settings(kind, **more).items()}
        return [
            f"--{name}" if value is True else f"--{name}={value}"
            for name, value in settings.items()
            if value is not None
        ]


def texts(value):
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name in ("text", "content", "parts", "messages", "contents")]
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    return [value] if isinstance(value, str) else []


def _answer(path, text, tokens_in, tokens_out):
    if path.endswith("/chat/completions"):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
        return {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": "mock-1",
            "choices": [choice],
            "usage": usage,
        }
    if path.endswith("/messages"):
        message = {"id": "m", "type": "message", "role": "assistant", "model": "mock-1", "stop_reason": "end_turn"}
        return message | {
            "content": [{"type": "text", "text": text}],
            "usage": {"input_tokens": tokens_in, "output_tokens": tokens_out},
        }
    usage = {
        "promptTokenCount": tokens_in,
        "candidatesTokenCount": tokens_out,
        "totalTokenCount": tokens_in + tokens_out,
    }
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


class _Handler(BaseHTTPRequestHandler):
    """One connection to the mock provider."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(raw)
        text = server.reply(body)
        tokens_in, tokens_out = len(raw) // 4, len(text) // 4 + 1
        headers = {name.lower(): value for name, value in self.headers.items()}
        with server.lock:
            call = Call(
                len(server.calls) + 1,
                self.path,
                headers,
                body,
                tokens_in,
                tokens_out,
                _answer(self.path, text, tokens_in, tokens_out),
            )
            server.calls.append(call)
            if (key := headers.get("x-goog-api-key") or headers.get("authorization", "")[7:]) != KEY:
                call.refuse(401, {"message": f"Incorrect API key provided: {key}"})
            elif server.meddle:
                server.meddle(call)
            # On arrival: a caller that hangs up or is killed is billed all the same.
            server.bill += call.billed * (call.input_tokens * PRICE[0] + call.output_tokens * PRICE[1]) / 10**6
            latency = server.latency
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        server.released.wait(latency)
        with server.lock:
            server.in_flight -= 1
        data = json.dumps(call.answer).encode()
        self.send_response(call.status)
        length = 10**6 if call.drip else len(data)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": length,
            **call.answer_headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        while call.drip and not server.released.wait(0.01):
            self.wfile.write(b" ")
            call.dripped = True
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
