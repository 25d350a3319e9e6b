"""Serving one copy: pages on one socket, and `/api/db` on another that no browser can reach."""

import hashlib
import hmac
import json
import socket
import threading
from pathlib import Path
from typing import Any

from .pages import Clinic
from .scenario import draw
from .store import Store
from .web import Answer, Request, Site, serve_site

_JSON = {"Content-Type": "application/json"}


def read_back(store: Store, credential_digest: str) -> Site:
    def answer(request: Request) -> Answer:
        if request.path != "/api/db":
            return Answer(404, "{}", _JSON)
        if request.method != "GET":
            return Answer(405, "{}", _JSON | {"Allow": "GET"})
        credential = request.authorization.removeprefix("Bearer ")
        if not hmac.compare_digest(hashlib.sha256(credential.encode()).hexdigest(), credential_digest):
            return Answer(401, '{"error": "a credential is needed"}', _JSON | {"WWW-Authenticate": "Bearer"})
        return Answer(200, json.dumps(store.dump()), _JSON)

    return answer


def serve(
    folder: Path, setup: dict[str, Any], credential_digest: str, front: socket.socket, back: socket.socket
) -> None:
    scenario = draw(setup["variant"], setup["seed"])
    store = Store(folder / "clinic.db", scenario)
    threading.Thread(target=serve_site, args=(back, read_back(store, credential_digest)), daemon=True).start()
    serve_site(front, Clinic(store, scenario, setup.get("release", "")).answer)
