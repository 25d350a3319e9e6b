"""What a step keeps of a program's requests and output."""

import tempfile

import pytest

from readproof.common.secrets import Secrets
from readproof.workers.masking import Masker
from readproof.workers.programs import output
from readproof.workers.sandbox.wire.messages import RequestReader
from readproof.workers.sandbox.wire.traffic import Exchange

PARTS = (
    '--Xy\r\nContent-Disposition: form-data; name="note"\r\n\r\nGrüße\r\n'
    '--Xy\r\nContent-Disposition: form-data; name="scan"; filename="a.pdf"\r\n\r\n%PDF\r\n--Xy--\r\n'
)


@pytest.mark.parametrize(
    ("kind", "body", "fields"),
    [
        ("application/x-www-form-urlencoded", "note=Gr%C3%BC%C3%9Fe+x&empty=", {"note": "Grüße x", "empty": ""}),
        ("multipart/form-data; boundary=Xy", PARTS, {"note": "Grüße", "scan": "(file a.pdf)"}),
        ("application/json", '{"user": {"password": "abc"}, "ids": [7]}', {"user.password": "••••••••", "ids.0": "7"}),
        ("application/json", "[" * 100_000, {}),
        ("application/octet-stream", "\0\1", {}),
    ],
    ids=["form", "multipart", "json", "nested", "binary"],
)
def test_the_fields_of_a_write(kind, body, fields):
    sent = f"POST /x HTTP/1.1\r\nHost: a\r\nContent-Type: {kind}\r\nContent-Length: {len(body.encode())}\r\n\r\n{body}"
    head, *parts = RequestReader().feed(sent.encode())
    exchange = Exchange(head)
    for part in parts:
        exchange.note_sent(part)
    assert dict(Masker(Secrets({})).request(exchange.summary()).fields) == fields


def test_a_log_past_the_limit_keeps_whole_lines_from_both_ends(monkeypatch):
    monkeypatch.setattr(output, "MAX_LOG_BYTES", 50)
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"first\n" + b"a long line in the middle\n" * 9 + b"readproof: saved\n")
        first, note, last = output.Output(file).log().splitlines()
    assert (first, last) == ("first", "readproof: saved")
    assert "left out the middle of 257 bytes" in note
