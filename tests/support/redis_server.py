"""A Redis server of the test's own, on loopback."""

import contextlib
import socket
import subprocess

from tests.support.components import component

PASSWORD = "battery-staple"


@contextlib.contextmanager
def running(folder):
    """Yields the URL of its first database."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    argv = [*component("redis"), "--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
    argv += ["--save", "", "--requirepass", PASSWORD]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("Ready to accept connections" in line for line in process.stdout)
            yield f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        finally:
            process.terminate()
