"""Reads a wrapped backend's state: from a tool, a resource, a URL, a command, a database or files."""

from lostreply.proxy.probes.errors import ProbeError
from lostreply.proxy.probes.reading import read_state

__all__ = ["ProbeError", "read_state"]
