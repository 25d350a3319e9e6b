"""A real Ray cluster of two nodes on loopback. Run as a module, it starts and holds the cluster."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from readproof.common.process.managed import kill_all


@dataclass
class Cluster:
    """`apart` is a folder whose contents the nodes and we do not share. `env` is what a run needs to join."""

    process: subprocess.Popen
    apart: Path
    env: dict

    def kill_a_node(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "killed\n"


@contextmanager
def two_nodes():
    # Not at the top, since this file is also run as a program, which cannot import it.
    from testkit.command import with_descendants

    # A short path, since Ray puts sockets under it.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        (apart := Path(folder, "apart")).mkdir()
        # With usage reporting off, Ray still posts once to say so, and without this file it asks the cloud's
        # metadata service where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        env = {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{nowhere.getsockname()[1]}",
            # Whatever its name says, this is what keeps Ray on loopback.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        hiding = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', apart]
        with subprocess.Popen(
            [*hiding, sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | env | {"HOME": folder, "TMPDIR": str(apart), "PYTHONSAFEPATH": "1"},
        ) as process:
            handle = psutil.Process(process.pid)
            try:
                address = process.stdout.readline().strip()
                assert address.startswith("127.0.0.1:"), "the cluster did not start"
                yield Cluster(process, apart, env | {"RAY_ADDRESS": address})
            finally:
                kill_all(with_descendants([handle]))


def serve():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    from ray import cluster_utils

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
    # Ray's defaults take half a minute to give a node up.
    impatient = {
        "health_check_initial_delay_ms": 0,
        "health_check_period_ms": 1000,
        "health_check_failure_threshold": 4,
    }
    head = node | {"include_dashboard": False, "_system_config": impatient}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    second = cluster.add_node(**node)
    print(cluster.address, file=answers)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
        print("killed", file=answers)


if __name__ == "__main__":
    serve()
