"""Ends the agents' process groups if lostreply is killed, so that none goes on spending.

One small process serves all agents. It learns of that death as the end of its input.
Windows has no such groups, and does without.
"""

from __future__ import annotations

import atexit
import contextlib
import subprocess
import sys
from functools import cache

from lostreply.record.platform import WINDOWS, own_group

_PROGRAM = """
import os, signal, sys
groups = set()
for line in sys.stdin:
    group = int(line)
    groups.add(group) if group > 0 else groups.discard(-group)
for group in groups:
    try:
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass
"""


def watch(group: int) -> None:
    _tell(group)


def forget(group: int) -> None:
    _tell(-group)


def _tell(number: int) -> None:
    if not WINDOWS:
        with contextlib.suppress(OSError):
            if pipe := _started().stdin:
                pipe.write(b"%d\n" % number)


@cache
def _started() -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _PROGRAM],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **own_group(),
    )
    atexit.register(process.communicate)
    return process
