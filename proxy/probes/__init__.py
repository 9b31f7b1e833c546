"""Reads a wrapped backend's state from a tool, resource, URL, command, database or folder."""

from lostreply.proxy.probes.errors import ProbeError
from lostreply.proxy.probes.reading import read_state

__all__ = ["ProbeError", "read_state"]
