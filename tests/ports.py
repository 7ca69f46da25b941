"""Loopback ports for the servers that tests start."""

import socket
from contextlib import contextmanager


@contextmanager
def refusing_port():
    """One that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def free_port():
    with refusing_port() as port:
        return port
