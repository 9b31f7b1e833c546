"""All that differs between Linux, macOS and Windows."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import io
import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

T = TypeVar("T")

WINDOWS = sys.platform == "win32"
BINARY = getattr(os, "O_BINARY", 0)
HAS_CHANGE_TIME = not WINDOWS
"""Whether `st_ctime` moves with every write to a file. On Windows it is when the file was made."""
UTF8_OUTPUT = {"PYTHONIOENCODING": "utf-8"} if WINDOWS else {}
"""Variables for a command whose output we read. On Windows, Python writes pipes in a code page."""

_CREATE_SUSPENDED = 4


def run_async(main: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, on uvloop where there is one."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        return asyncio.run(main)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(main)


def data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("lostreply", appauthor=False)


def default_out() -> Path:
    """Where `serve` and `finish` keep runs unless told otherwise.

    On Windows that is outside AppData, of which a packaged app and all it starts have their own.
    """
    return (Path.home() / ".lostreply" if WINDOWS else data_folder()) / "runs"


def run_folders(out: Path | None) -> list[Path]:
    """Where to look for runs that were sent to `out`, or to the default of any release."""
    named = [out] if out else list(dict.fromkeys([default_out(), data_folder() / "runs"]))
    return [each for folder in named for each in (folder, *redirected(folder))]


def redirected(folder: Path) -> list[Path]:
    """Where a packaged Claude Desktop's writes to `folder` go instead, on Windows."""
    from platformdirs import user_config_path

    if not WINDOWS:
        return []
    local, folder = user_config_path(), folder.absolute()
    return [
        cache / kind / folder.relative_to(root)
        for kind, root in (("Local", local), ("Roaming", user_config_path(roaming=True)))
        if folder.is_relative_to(root) and not folder.is_relative_to(local / "Packages")
        for cache in sorted(local.glob("Packages/Claude_*/LocalCache"))
    ]


def on_stop_signals(callback: Callable[[], object]) -> None:
    """Call `callback` in the running loop on Ctrl-C, SIGTERM and hang-up."""
    loop = asyncio.get_running_loop()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        # A hang-up that is ignored is `nohup` at work.
        if number is None or (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            continue
        try:
            loop.add_signal_handler(number, callback)
        except NotImplementedError:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))


@functools.cache
def reuse_freed_memory() -> None:
    """glibc gives large blocks back at once, and faulting them in again costs more than copying."""
    if sys.platform == "linux":
        import ctypes

        trim_threshold, mmap_threshold = -1, -3
        with contextlib.suppress(AttributeError, OSError):  # Another C library.
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(mmap_threshold, 32 * 2**20)
            mallopt(trim_threshold, 64 * 2**20)


def is_open_here(file: os.stat_result) -> bool:
    """Whether this process has the file open. On POSIX, to close it once more drops its locks."""
    for descriptor in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), file):
                return True
    return False


def allow_open_files(count: int) -> None:
    """Raise this process's limit as far towards `count` as the system lets it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def own_group() -> dict[str, Any]:
    """Arguments for starting a process so that `signal_tree` reaches all that it starts.

    `watch` must follow: on Windows the process waits for that.
    """
    if sys.platform == "win32":
        import subprocess

        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED}
    return {"start_new_session": True}


def watch(pid: int) -> Callable[[], None]:
    """Have a process in its `own_group` end if we are killed. The result calls that off."""
    if sys.platform == "win32":
        from lostreply.record import windows_jobs as watcher
    else:
        from lostreply.record import watchdog as watcher

    watcher.watch(pid)
    return functools.partial(watcher.forget, pid)


def descendants(pid: int) -> list[Any]:
    """The processes below `pid` now. Those that left its group can only be found while it lives."""
    import psutil

    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def signal_tree(pid: int, known: list[Any], *, force: bool) -> None:
    """End a process started with `own_group`, its group, and its `descendants`."""
    import psutil

    if sys.platform == "win32":
        from lostreply.record import windows_jobs

        windows_jobs.terminate(pid)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL if force else signal.SIGTERM)
    for process in known:
        with contextlib.suppress(psutil.Error):
            process.kill() if force else process.terminate()


def try_lock(fd: int, *, shared: bool = False) -> bool:
    """Lock a file until it is closed. Importing `filelock` would slow a run's first call."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def is_alive(pid: int) -> bool:
    import psutil

    return psutil.pid_exists(pid)


def command(argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> Sequence[str]:
    """What to start for `argv`. Raises `ValueError` if its arguments would not arrive whole."""
    if sys.platform == "win32":
        from lostreply.record.windows_commands import resolved

        return resolved(argv, folder, env)
    return argv


def as_argument(text: str, program: str) -> str:
    """Prose, in the nearest form that `program` can be given on its command line."""
    if sys.platform == "win32":
        from lostreply.record.windows_commands import is_npm

        if is_npm(program):
            return " ".join(text.splitlines())
    return text


def speak_utf8() -> None:
    """On Windows a redirected stream has a code page, which cannot hold most characters."""
    if WINDOWS:
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)


def despite_readers(change: Callable[[], object]) -> None:
    """Replace or remove a file. Windows refuses for as long as another process is reading it."""
    for _ in range(200 if WINDOWS else 0):
        with contextlib.suppress(PermissionError):
            change()
            return
        time.sleep(0.01)
    change()


def can_poll(fd: int) -> bool:
    """Whether the event loop can watch `fd`. Files, terminals and Windows need a thread."""
    mode = os.fstat(fd).st_mode
    return not WINDOWS and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def writer_has_closed(fd: int) -> bool:
    """Whether a pipe has only what is in it now left to read. False where that cannot be told."""
    if sys.platform == "win32" or not can_poll(fd):
        return False
    import select

    poller = select.poll()
    poller.register(fd, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
    return bool(poller.poll(0))


def would_block(stream: IO[Any]) -> bool:
    """Whether a line would wait for a reader. False where that cannot be told."""
    import select

    try:
        return not (WINDOWS or select.select([], [stream], [], 0)[1])
    except (ValueError, TypeError):  # It has no descriptor.
        return False


def same_file(one: int, other: int) -> bool:
    """Making one of two such descriptors non-blocking would do it to the other."""
    try:
        return os.path.sameopenfile(one, other)
    except OSError:
        return False


def client_config(client: str) -> Path:
    """Where an MCP client keeps the servers that it offers in every project."""
    from platformdirs import user_config_path

    home = Path.home()
    if client == "claude-code":
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or home).expanduser() / ".claude.json"
    if client == "cursor":
        return home / ".cursor" / "mcp.json"
    # These two follow Electron, which on macOS pays no heed to XDG_CONFIG_HOME.
    settings = user_config_path(roaming=True)
    if sys.platform == "darwin":
        settings = home / "Library" / "Application Support"
    if client == "vscode":
        return settings / "Code" / "User" / "mcp.json"
    folders = [settings / "Claude"]
    if WINDOWS:  # An app from the Microsoft Store has a private copy of the roaming folder.
        folders[:0] = sorted(user_config_path().glob("Packages/Claude_*/LocalCache/Roaming/Claude"))
    return folders[0] / "claude_desktop_config.json"


def copy_access(before: os.stat_result, path: Path) -> None:
    """Give a file that has been replaced its former owner, where that is allowed, and mode."""
    if sys.platform != "win32":
        with contextlib.suppress(PermissionError):
            os.chown(path, before.st_uid, before.st_gid)
    os.chmod(path, stat.S_IMODE(before.st_mode))
