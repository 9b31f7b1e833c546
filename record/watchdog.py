"""Ends the processes that lostreply started if it is killed, on Linux and macOS.

One shell keeps the list of their groups, and learns of that death as the end of its input. Only
then does it become a Python: one that waited all along would cost ten times the memory.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from functools import cache

_GRACE = 1.0
"""Seconds for a server to end at the end of its input, and as many again after SIGTERM."""

_SCRIPT = """
groups=' '
while read -r verb group; do
    case $verb$groups in
        watch*) groups="$groups$group " ;;
        forget*" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
    esac
done
[ "$groups" = ' ' ] || exec "$@" $groups
"""

_ONE_AT_A_TIME = threading.Lock()


def watch(group: int) -> None:
    _tell(b"watch %d\n" % group)


def forget(group: int) -> None:
    _tell(b"forget %d\n" % group)


def _tell(line: bytes) -> None:
    with _ONE_AT_A_TIME, contextlib.suppress(OSError):
        if pipe := _started().stdin:
            pipe.write(line)


@cache
def _started() -> subprocess.Popen[bytes]:
    python = [sys.executable, *["-E"] * sys.flags.ignore_environment, "-P", "-m", __name__]
    process = subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "lostreply-watchdog", *python],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(process.communicate)
    return process


def _end(groups: list[int]) -> None:
    import psutil

    below: set[psutil.Process] = set()  # Some may have left their group.
    for number in (0, signal.SIGTERM, signal.SIGKILL):
        for group in groups:
            with contextlib.suppress(psutil.Error):
                below.update(psutil.Process(group).children(recursive=True))
            _signal(group, number)
        for process in below:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + _GRACE
        while groups and number != signal.SIGKILL and time.monotonic() < deadline:
            time.sleep(0.02)
            groups = [group for group in groups if _signal(group, 0)]


def _signal(group: int, number: int) -> bool:
    """Says whether the group has a member."""
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    _end([int(each) for each in sys.argv[1:]])
