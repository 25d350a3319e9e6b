"""`app.preload`: instances that are forks of a process which has imported the app's libraries."""

from contextlib import asynccontextmanager

import httpx
import pytest

from readproof.common.errors import InputError, PlatformError
from readproof.common.secrets import Secrets
from readproof.orchestrator.config.app import app_digest, parse_app
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.command import open_command_launcher
from readproof.workers.sandbox.instances import Sandbox

# It tells who imported it, and keeps state that must not pass from one instance to the next.
LIBRARY = """
import os, random
importer, mode, visits = os.getpid(), os.environ["MODE"], []

async def app(scope, receive, send):
    visits.append(random.random())
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": f"{importer} {mode} {len(visits)} {visits[0]}".encode()})
"""


def app_of(folder, **keys):
    written = {"command": "{python} -m uvicorn library:app --lifespan off --fd {fd}", "preload": ["library", "uvicorn"]}
    written |= {"env": {"PYTHONPATH": "{here}", "MODE": "test", "PORT": "{port}"}} | keys
    return parse_app({"app": written, "store": {"http": "/"}}, folder / "experiment.toml"), written


@asynccontextmanager
async def sandbox_of(folder, library):
    (folder / "library.py").write_text(library)
    app, _ = app_of(folder)
    async with open_command_launcher(app, folder) as launcher:
        yield Sandbox(app, Secrets({"PIN": "hunter2"}), folder, launcher)


async def test_uvicorn_serves_each_fork_on_the_socket_that_it_is_handed(tmp_path):
    answers = []
    async with sandbox_of(tmp_path, LIBRARY) as sandbox, httpx.AsyncClient(trust_env=False) as client:
        for _ in range(2):
            instance = await sandbox.start(InstanceSpec({}, ""))
            answers.append((await client.get(instance.stores[0].url)).text.split())
            assert await instance.destroy() is None
    importers, modes, visits, draws = zip(*answers, strict=True)
    assert importers[0] == importers[1]
    assert modes == ("test", "test")
    # The first visit is the check that it is ready.
    assert visits == ("2", "2")
    assert draws[0] != draws[1]


@pytest.mark.parametrize(
    ("library", "said"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("import threading, time; threading.Thread(target=time.sleep, args=(600,)).start()", "started a thread"),
        ("raise ValueError('bad password hunter2')", "bad password <secret:PIN>"),
    ],
)
async def test_a_module_that_cannot_be_preloaded_is_named(tmp_path, library, said):
    async with sandbox_of(tmp_path, library) as sandbox:
        with pytest.raises(PlatformError, match=r"the app did not start: app\.preload could not be imported") as error:
            await sandbox.start(InstanceSpec({}, ""))
    assert said in error.value.output


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"command": "node app.js {port}"}, "needs a command such as"),
        ({"command": "{python} app.py {port} > log"}, "no shell syntax"),
        ({"command": "{python} 'app.py {port}"}, "needs a command such as"),
        ({"command": "{python} -O app.py {port}"}, "no flag for Python"),
        ({"preload": ["os; print()"]}, r"preload\[0\]"),
        ({"image": "mine", "port": 80, "command": "serve"}, "cannot be used with an image"),
        ({"image": "mine", "port": 80, "preload": []}, "cannot be handed a socket"),
        ({"command": "serve ${fd}", "env": {}, "preload": []}, "must be told its"),
        ({"command": "{python} app.py {port}", "packages": ["library"]}, "-m module"),
        ({"command": "{python} app.py {port}", "ready": False}, "ready = false needs"),
        ({"packages": ["library"], "setup": "true"}, "packages is for an app with no seed"),
    ],
)
def test_a_definition_that_cannot_be_forked_is_refused(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        app_of(tmp_path, **keys)


def test_a_run_resumes_after_a_change_to_what_is_preloaded(tmp_path):
    assert app_digest(*app_of(tmp_path)) == app_digest(*app_of(tmp_path, preload=[]))
    assert app_digest(*app_of(tmp_path)) != app_digest(*app_of(tmp_path, needs_frames=False))
