"""A command's standard output, for a probe or a step of set-up or teardown."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL, PIPE

from lostreply.proxy.probes.errors import ProbeError
from lostreply.record import platform


def environment(added: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in {**os.environ, **added}.items() if k != "LOSTREPLY_TOKEN"}


async def run(
    argv: tuple[str, ...], folder: Path, env: Mapping[str, str], timeout: float, key: str = "state"
) -> bytes:
    """`key` is where the scenario has the command."""
    try:
        process = await asyncio.create_subprocess_exec(
            *platform.command(argv, folder, env),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            cwd=folder,
            env={**env, **platform.UTF8_OUTPUT},
            **platform.own_group(),
        )
    except (OSError, ValueError) as error:
        raise ProbeError(
            f"cannot start the {key} command {argv[0]!r}: {getattr(error, 'strerror', error)}. "
            "Check its path, and that it can be executed."
        ) from None
    finished, unwatch = False, platform.watch(process.pid)
    try:
        printed, complaint = await asyncio.wait_for(process.communicate(), timeout)
        finished = True
    except TimeoutError:
        raise ProbeError(
            f"the {key} command {argv[0]!r} did not end in {timeout:g} s. "
            f"Raise `timeout` under `{key}` if it needs longer."
        ) from None
    finally:
        if not finished:
            platform.signal_tree(process.pid, platform.descendants(process.pid), force=True)
        unwatch()  # What a finished set-up command leaves running, it means to.
        if not finished:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.communicate(), 5)
    if process.returncode:
        raise ProbeError(
            f"the {key} command {argv[0]!r} exited with status {process.returncode}.",
            complaint.decode("utf-8", "replace"),
        )
    return printed
