"""`python -m lostreply.runner.sidecar.health`: a container's health check, which needs no curl."""

import os
import sys
from http.client import HTTPConnection, HTTPException


def main() -> int:
    """With the control port turned off, it is enough that the agent's port takes a connection."""
    control = os.environ.get("LOSTREPLY_CONTROL", "8001")
    host, _, port = (control or os.environ.get("LOSTREPLY_HTTP", "8000")).rpartition(":")
    host = host.strip("[]")
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        connection = HTTPConnection(host, int(port), timeout=4)
        if not control:
            connection.connect()
            return 0
        connection.request("GET", "/readyz")
        return 0 if connection.getresponse().status == 200 else 1
    except (OSError, ValueError, HTTPException) as error:
        print(f"lostreply: no answer on port {port}: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
