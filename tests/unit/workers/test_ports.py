import socket
from contextlib import ExitStack

import pytest

from readproof.common.errors import PlatformError
from readproof.common.process import ports


def test_a_port_is_given_once_and_never_one_that_is_in_use(monkeypatch):
    with ports.reserved_port() as port:
        monkeypatch.setattr(ports, "PORTS", range(port, port + 1))
        with pytest.raises(PlatformError, match="no port from"), ports.reserved_port():
            pass
    with ExitStack() as stack:
        with ports.reserved_port() as again:
            stack.enter_context(socket.create_server(("127.0.0.1", again)))
        with pytest.raises(PlatformError, match="no port from"), ports.reserved_port():
            pass
