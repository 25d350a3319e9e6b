"""A script that makes a network namespace, hands over sockets that listen in it, and then runs a command there.

Its arguments are a JSON object and the command. It sends the sockets over its standard input. bubblewrap could make the
namespace, but gives up the right to configure it. One starts for each rollout, so it imports only the standard library.
"""

import ctypes
import fcntl
import json
import os
import socket
import struct
import sys
from contextlib import suppress

_NEW_USER, _NEW_NETWORK = 0x1000_0000, 0x4000_0000
# From netdevice(7). Each request takes a `struct ifreq` of 40 bytes.
_SET_FLAGS, _SET_ADDRESS, _SET_NETMASK = 0x8914, 0x8916, 0x891C
_UP = 1
SOCKET, END = b"s", b"e"


def main(addresses: list[str], listeners: list[tuple[str, int]], command: list[str]) -> None:
    _unshare()
    _configure_loopback(addresses)
    worker = socket.socket(fileno=0)
    for host, port in listeners:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and sum(other == port for _, other in listeners) == 1
        # An address that the namespace lacks is left out.
        with suppress(OSError, ValueError), socket.create_server((host, port), family=family, dualstack_ipv6=both) as s:
            socket.send_fds(worker, [SOCKET], [s.fileno()])
    worker.sendall(END)
    os.execvp(command[0], command)


def _unshare() -> None:
    user, group = os.getuid(), os.getgid()
    # In a user namespace, root would lose its access to other users' files.
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK | (_NEW_USER if user else 0)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if user:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:  # noqa: PTH123
                file.write(text)


def _configure_loopback(addresses: list[str]) -> None:
    """The machine's addresses become the namespace's own, so that none leads to an app that listens on all of them."""
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        for number, address in enumerate(addresses):
            # On loopback, a mask takes in its whole range.
            host, _, mask = address.partition("/")
            for request, value in ((_SET_ADDRESS, host), (_SET_NETMASK, mask or "255.255.255.255")):
                fields = (f"lo:{number}".encode(), socket.AF_INET, socket.inet_aton(value))
                fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", *fields))


if __name__ == "__main__":
    try:
        main(**json.loads(sys.argv[1]), command=sys.argv[2:])
    except OSError as error:
        sys.exit(f"cannot make a network namespace: {error.strerror}")
