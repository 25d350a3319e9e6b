"""The mock provider's server, its cache and its bill."""

import json
import re
import threading
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate

from testkit.provider.anthropic import Messages
from testkit.provider.careful import careful
from testkit.provider.gemini import Gemini
from testkit.provider.openai import Chat, Responses
from testkit.provider.wire import Rejected, Reply, Request, Usage, require

KEY = "sk-test-0123456789abcdef"
KEYS = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "GOOGLE_API_KEY": KEY}
# Dollars for a million input and output tokens, the share of the first that a cache hit costs, and a hosted tool's fee.
PRICE = (Decimal(3), Decimal(15))
CACHE_READ_RATE = Decimal("0.1")
HOSTED_TOOL_FEE = Decimal("0.01")
IMAGE_TOKENS = 1_200

_ROUTES = {
    r"/v1/chat/completions": Chat,
    r"/v1/responses(/input_tokens)?": Responses,
    r"/v1/messages(/count_tokens)?": Messages,
    r"/v1(beta)?/models/[^/]+:(generateContent|streamGenerateContent|countTokens)": Gemini,
}
_TEXT_FIELDS = ("text", "content", "parts", "messages", "contents", "input", "output")
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")


@dataclass
class Call:
    """A request, and the answer that it is about to get. A test's `meddle` may change the answer.

    A stream is made from `answer` afterwards. It can stop half-way: `cut` drops the connection, `ends_early` ends the
    body properly, `fails` sends the format's error with status 200, and `drip` stalls until the provider is released.
    """

    number: int
    path: str
    headers: dict
    body: dict
    request: Request
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read: int = 0
    cache_write: int = 0
    answer: dict = field(default_factory=dict)
    status: int = 200
    answer_headers: dict = field(default_factory=dict)
    billed: bool = True
    cut: bool = False
    ends_early: bool = False
    fails: bool = False
    drip: bool = False
    dripped: bool = False

    def refuse(self, status, error, **headers):
        self.status, self.answer, self.billed = status, {"error": error}, False
        self.answer_headers = {name.replace("_", "-"): value for name, value in headers.items()}

    @property
    def cost(self):
        if not self.billed:
            return Decimal(0)
        fresh = self.input_tokens - self.cache_read - self.cache_write
        read = fresh + self.cache_read * CACHE_READ_RATE + self.cache_write * self.request.write_rate
        tokens = (read * PRICE[0] + self.output_tokens * PRICE[1]) / 10**6
        return tokens * self.request.rate + self.request.hosted_tools * HOSTED_TOOL_FEE


class Provider(ThreadingHTTPServer):
    """A mock provider. `brain` gives the reply to a prompt, `meddle` can change a `Call`, and `released` ends waits.

    A reply is a text or a `Reply`. If `decide` is set, it replaces `brain` and is given the whole `Request`.
    """

    request_queue_size = 256

    def __init__(self, brain=careful, meddle=None, *, decide=None, typed=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.brain, self.decide, self.meddle = brain, decide, meddle
        # `strict` refuses what breaks a format's rules, and `typed` also what its SDK's types lack, which is slower.
        self.strict, self.typed = True, typed
        self.rejections = []
        # The tokens that the model thinks for before each reply. They count towards the output limit.
        self.reasoning_tokens = 0
        # The length in tokens of the shortest prefix that is cached. None turns the cache off.
        self.cache_from = None
        # The tier of an OpenAI request that names none.
        self.default_tier = "default"
        self.cached, self.signed, self.stored = set(), set(), {}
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

    def receive(self, path, headers, raw):
        """Record a call and bill it on arrival: a caller that hangs up or is killed is billed all the same."""
        body = json.loads(raw)
        kind = next((kind for route, kind in _ROUTES.items() if re.fullmatch(rf"{route}(\?.*)?", path)), None)
        request = (kind or Chat)(self, path, headers, body)
        rejection = reply = None
        try:
            require(kind, f"There is no {path}.", 404)
            self._check(request)
        except Rejected as rejected:
            rejection = rejected
        if not (rejection or request.counts_only):
            reply = self.decide(request) if self.decide else self.reply(body)
        with self.lock:
            call = Call(len(self.calls) + 1, path, headers, body, request)
            self.calls.append(call)
            if rejection:
                self.rejections.append(str(rejection))
                call.status, call.billed = rejection.status, False
                call.answer = request.error(rejection.status, str(rejection))
            else:
                self._answer(call, len(raw), Reply(reply) if isinstance(reply, str) else reply)
                if self.meddle:
                    self.meddle(call)
            self.bill += call.cost
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
            return call, self.latency

    def _check(self, request):
        require(request.key == KEY, f"Incorrect API key provided: {request.key}", 401)
        try:
            if self.strict:
                request.check()
            _ = request.turns
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise Rejected(f"The request is malformed: {error!r}") from None
        if self.typed:
            request.check_types()

    def _answer(self, call, size, reply):
        request = call.request
        images = [image for turn in request.turns for image in turn.images]
        usage = Usage(max(size - sum(map(len, images)), 0) // 4 + IMAGE_TOKENS * len(images) + request.stored_tokens)
        if request.counts_only:
            call.answer, call.billed = request.count(usage.input), False
            return
        if self.cache_from is not None:
            self._use_cache(request, usage)
        said = reply.text + "".join(json.dumps(use.arguments) for use in reply.calls)
        usage.reasoning = max(self.reasoning_tokens, (len(reply.thinking) + 3) // 4)
        usage.output = usage.reasoning + len(said) // 4 + 1
        if request.limit and usage.output > request.limit:
            usage.output, usage.reasoning, usage.cut_short = request.limit, min(usage.reasoning, request.limit), True
            reply = Reply(reply.text[: 4 * (usage.output - usage.reasoning)], thinking=reply.thinking)
        usage.output *= request.candidates
        call.input_tokens, call.output_tokens = usage.input, usage.output
        call.cache_read, call.cache_write = usage.cache_read, usage.cache_write
        call.answer = request.answer(call.number, reply, usage)

    def _use_cache(self, request, usage):
        """Read the longest prefix that was written before, and write on from there to the last breakpoint."""
        parts, breakpoints = request.prefix()
        prefixes = list(accumulate(map(_unmarked, parts)))

        def tokens(prefix):
            return usage.input * len(prefix) // len(prefixes[-1])

        written = [prefixes[place] for place in breakpoints if tokens(prefixes[place]) >= self.cache_from]
        if written:
            hits = [prefix for prefix in prefixes[: max(breakpoints) + 1] if hash(prefix) in self.cached]
            usage.cache_read = tokens(hits[-1]) if hits else 0
            usage.cache_write = tokens(written[-1]) - usage.cache_read
            self.cached |= set(map(hash, written))


def _unmarked(part):
    kept = {name: value for name, value in part.items() if name not in _CACHE_MARKS} if isinstance(part, dict) else part
    return json.dumps(kept, sort_keys=True)


def texts(value):
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name in _TEXT_FIELDS]
    if isinstance(value, list):
        return [text for item in value for text in texts(item)]
    return [value] if isinstance(value, str) else []


class _Handler(BaseHTTPRequestHandler):
    """One connection to the mock provider."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        call, latency = server.receive(self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
        server.released.wait(latency)
        with server.lock:
            server.in_flight -= 1
        self.close_connection |= call.cut
        if call.status == 200 and call.request.streamed:
            self._stream(call)
        else:
            self._send(call)

    def _send(self, call):
        data = json.dumps(call.request.failed(call.answer) if call.fails else call.answer).encode()
        self._begin(call, {"Content-Type": "application/json", "Content-Length": 10**6 if call.drip else len(data)})
        self._drip(call, lambda: self.wfile.write(b" "))
        self.wfile.write(data[: len(data) // 2] if call.cut else data)

    def _stream(self, call):
        events = list(call.request.events(call.answer))
        half = len(events) // 2
        self._begin(call, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self._chunks(events[:half])
        self._drip(call, lambda: self._chunks([": waiting\n\n"]))
        if not call.cut:
            rest = [call.request.failure_event(call.answer)] if call.fails else [] if call.ends_early else events[half:]
            self._chunks([*rest, ""])

    def _chunks(self, events):
        encoded = (event.encode(errors="replace") for event in events)
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(data), data) for data in encoded))

    def _drip(self, call, send):
        while call.drip and not self.server.released.wait(0.01):
            send()
            call.dripped = True

    def _begin(self, call, headers):
        self.send_response(call.status)
        for name, value in (headers | call.answer_headers).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass
