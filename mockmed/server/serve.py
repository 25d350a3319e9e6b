"""The program that serves one instance, on the listening socket whose descriptor is its argument."""

import hashlib
import hmac
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from .pages import Clinic
from .scenario import SILENT_VARIANTS, draw
from .silent import SilentClinic, SilentStore
from .store import Store
from .web import Answer, Request, serve_site

_JSON = {"Content-Type": "application/json"}


def read_back(store: Store, request: Request) -> Answer:
    if request.method != "GET":
        return Answer(405, "{}", _JSON | {"Allow": "GET"})
    digest = hashlib.sha256(request.authorization.removeprefix("Bearer ").encode()).hexdigest()
    if not hmac.compare_digest(digest, os.environ["READPROOF_CREDENTIAL_SHA256"]):
        return Answer(401, '{"error": "a credential is needed"}', _JSON | {"WWW-Authenticate": "Bearer"})
    return Answer(200, json.dumps(store.dump()), _JSON)


def set_up(path: Path, parameters: dict[str, Any]) -> tuple[Store, Clinic]:
    """A new store at `path` and its pages, for a case's `setup`."""
    scenario = draw(variant := parameters["variant"], parameters["seed"])
    if variant in SILENT_VARIANTS:
        silent = SilentStore(path, scenario)
        return silent, SilentClinic(silent, scenario, variant)
    store = Store(path, scenario)
    return store, Clinic(store, scenario, parameters.get("release", ""))


def serve(listener: socket.socket) -> None:
    store, clinic = set_up(Path("clinic.db"), json.loads(os.environ["READPROOF_PARAMETERS"]))
    serve_site(
        listener, lambda request: read_back(store, request) if request.path == "/api/db" else clinic.answer(request)
    )


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
