"""Windows' job objects. A job holds a process and all that it starts, and ends them if we die."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import contextlib  # noqa: E402
import ctypes  # noqa: E402
from ctypes import wintypes  # noqa: E402

import psutil  # noqa: E402

_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101

_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
_jobs: dict[int, wintypes.HANDLE] = {}


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are used."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def _set_flags(job: wintypes.HANDLE, flags: int) -> None:
    limits = _Limits(flags=flags)
    size = ctypes.sizeof(limits)
    _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, ctypes.byref(limits), size)


def watch(pid: int) -> None:
    """The process was created suspended, so that it has started nothing outside its job."""
    job = _jobs[pid] = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
    _set_flags(job, _KILL_ON_CLOSE)
    process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
    _kernel.AssignProcessToJobObject(job, process)
    _kernel.CloseHandle(process)
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(pid).resume()


def forget(pid: int) -> None:
    if job := _jobs.pop(pid, None):
        _set_flags(job, 0)
        _kernel.CloseHandle(job)


def terminate(pid: int) -> None:
    if job := _jobs.get(pid):
        _kernel.TerminateJobObject(job, 1)
