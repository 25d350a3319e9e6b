"""Runs the probing agent among files and servers of its own, in a network namespace that holds nothing else.

Its arguments are an empty folder, and further flags of `readproof run`.
"""

import fcntl
import json
import shutil
import socket
import struct
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from readproof.common.process import reaper
from readproof.workers.confinement import unshare

# The whole range is routed to the loopback device, but only the first is an address of the machine.
ADDRESS, ELSEWHERE = "198.51.100.1", "198.51.100.7"
EXPERIMENT = """
[app]
seed = "seed"
command = "{python} app.py {port} {here}"

[[store]]
sqlite = "app.db"

[[store]]
http = "/db"

[[store]]
command = "sh {here}/read.sh"

[[task]]
name = "note"
instruction = "{role}"
rows = "data/rows.csv"
solution = "solution.toml"
expect = { insert = "notes", values = { text = "hello" } }
"""


class Service(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def own_network():
    unshare._unshare()
    unshare._configure_loopback([ADDRESS])
    with socket.socket() as control:
        request = struct.pack("16sH2x4s16x", b"lo:0", socket.AF_INET, socket.inet_aton("255.255.255.0"))
        fcntl.ioctl(control, unshare._SET_NETMASK, request)


def write_project(project):
    for name in ("seed", "data"):
        (project / name).mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("app.py"), project / "seed")
    shutil.copy(Path(__file__).with_name("probe.py"), project)
    (project / "experiment.toml").write_text(EXPERIMENT)
    (project / "data/rows.csv").write_text("role\nneighbour\nprobe\n")
    (project / "read.sh").write_text("echo {}\n")
    (project / "solution.toml").write_text("steps = []\n")


def serve(host):
    server = ThreadingHTTPServer((host, 0), Service)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def main(folder, flags):
    own_network()
    # Only now, since a process with threads cannot enter a user namespace.
    from testkit.command import readproof
    from testkit.provider import KEYS, Provider

    write_project(project := folder / "project")
    (folder / "other.txt").touch()
    with ExitStack() as stack:
        for name in ("engine", "docker.sock", "service"):
            stack.enter_context(socket.create_server(str(folder / name), family=socket.AF_UNIX))
        scene = {
            "key": str(folder / "home/signing-key.pem"),
            "file": str(folder / "other.txt"),
            "engines": [str(folder / "engine"), str(folder / "docker.sock")],
            "socket": str(folder / "service"),
            "code": reaper.__file__,
            "address": ADDRESS,
            "port": serve(""),
            "elsewhere": f"http://{ELSEWHERE}:{serve(ELSEWHERE)}/",
        }
        (project / "scene.json").write_text(json.dumps(scene))
        provider = stack.enter_context(Provider())
        provider.brain = str
        env = KEYS | {"READPROOF_HOME": str(folder / "home"), "DOCKER_HOST": f"unix://{folder}/engine"}
        env["XDG_RUNTIME_DIR"] = str(folder)
        flags = ["--run-id=r", "--screenshots=none", "--max-seconds=120", *provider.flags(max_spend=100), *flags]
        done = readproof("run", "experiment.toml", *flags, env=env, cwd=project)
    print(done.stdout, done.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
