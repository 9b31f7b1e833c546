"""A stdio server that we start, and end together with all that it started."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, cast

from lostreply.proxy import streams
from lostreply.proxy.backends.base import Launch
from lostreply.proxy.backends.pipe import PipeConnection
from lostreply.proxy.outbox import Outbox, Valve
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Listener
from lostreply.proxy.protocol.framing import Lines, Oversized
from lostreply.proxy.protocol.wire import Message
from lostreply.record import platform
from lostreply.record.errors import InputError, nearest
from lostreply.record.logs import log

_LAST_WORDS = 0.1
"""How long output may trail an exit. A grandchild can keep the pipe open for ever."""
_FIRST_NOTICE, _NEXT_NOTICE = 10, 30
_OPENINGS = (wire.DISCOVER, "initialize")


class _Input(asyncio.Protocol):
    def __init__(self, valve: Valve) -> None:
        self._valve = valve

    def pause_writing(self) -> None:
        self._valve.set(self, flowing=False)

    def resume_writing(self) -> None:
        self._valve.set(self, flowing=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self.resume_writing()


class _Exit(asyncio.SubprocessProtocol):
    def __init__(self, process: _Process) -> None:
        self._process = process

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process.started(cast(asyncio.SubprocessTransport, transport))

    def process_exited(self) -> None:
        self._process.ended()


class _Process(asyncio.Protocol):
    """One start of the server, and the reader of its output."""

    def __init__(self, owner: ChildConnection) -> None:
        self._owner = owner
        self._lines = Lines(owner.launch.limit)
        self._cork = owner.launch.cork
        self.exited = asyncio.Event()
        self.outbox = Outbox(self._write, self._cork)
        self._family: list[object] = []
        self._hear: Callable[[Message | Oversized], None] = self._hear_first
        self.has_answered = self.has_served = False

    async def start(self, argv: Sequence[str], env: dict[str, str]) -> None:
        """The pipes are our own, as the sockets that uvloop would make cost more on each call."""
        with contextlib.ExitStack() as theirs:
            its_input, ours = os.pipe()
            theirs.callback(os.close, its_input)
            self.stdin = await streams.writer(ours, _Input(self._owner.outgoing))
            try:
                ours, its_output = os.pipe()
                theirs.callback(os.close, its_output)
                self.stdout = await streams.reader(ours, self)
                await asyncio.get_running_loop().subprocess_exec(
                    lambda: _Exit(self),
                    *argv,
                    stdin=its_input,
                    stdout=its_output,
                    stderr=None,
                    cwd=self._owner.launch.folder,
                    env=env,
                    **platform.own_group(),
                )
            except BaseException:
                self.stdin.close()  # The reader closes itself, at the end of its pipe.
                raise

    def started(self, transport: asyncio.SubprocessTransport) -> None:
        self.transport, self._unwatch = transport, platform.watch(transport.get_pid())

    def _write(self, data: bytes) -> None:
        if not self.stdin.is_closing():
            self.stdin.write(data)

    def data_received(self, data: bytes) -> None:
        with self._cork:
            for frame in self._lines.feed(data):
                self._hear(frame)

    def _hear_first(self, frame: Message | Oversized) -> None:
        """Until the first result. An installer's output is no sign that the server is up."""
        self.has_answered |= frame.is_reply
        if isinstance(frame, Message) and ("result" in frame.body or type(frame.data) is list):
            self.has_answered = self.has_served = True
            self._hear = self._owner._heard
        self._owner._heard(frame)

    def connection_lost(self, exc: Exception | None) -> None:
        for frame in self._lines.close():
            # A server that was killed may leave half a message, and an error has to follow it.
            if isinstance(frame, Message) and not self._owner._input_ended:
                frame.end = b"\n"
            self._owner._heard(frame)
        self._gone_soon(0 if self.exited.is_set() else _LAST_WORDS)

    def ended(self) -> None:
        self.exited.set()
        self._gone_soon(0 if self.stdout.is_closing() else _LAST_WORDS)

    def _gone_soon(self, delay: float) -> None:
        asyncio.get_running_loop().call_later(delay, self._gone)

    def _gone(self) -> None:
        if self._owner.incoming.flowing or self.stdout.is_closing():
            self._owner._lost(self)
        else:  # Its last replies wait behind a slow client.
            self._gone_soon(_LAST_WORDS)

    def flow(self, flowing: bool) -> None:
        if not self.stdout.is_closing():
            self.stdout.resume_reading() if flowing else self.stdout.pause_reading()

    def end_input(self) -> None:
        self._family += platform.descendants(self.transport.get_pid())
        self.stdin.close()

    async def stop(self, patience: float) -> bool:
        """Close its input, then insist. Says whether it had ended by itself."""
        self.end_input()
        pid, family = self.transport.get_pid(), self._family
        try:
            by_itself = await self._exits(patience * 0.6)
            if not by_itself:
                family += platform.descendants(pid)
                platform.signal_tree(pid, family, force=False)
                await self._exits(patience * 0.4)
        finally:
            platform.signal_tree(pid, family, force=True)
            self._unwatch()
        await self._exits(1)
        self.transport.close()
        self.stdout.close()
        return by_itself

    async def _exits(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.exited.wait(), seconds)
        return self.exited.is_set()


class ChildConnection(PipeConnection):
    def __init__(self, launch: Launch) -> None:
        super().__init__(launch)
        self._process: _Process | None = None
        self._chores: set[asyncio.Task[object]] = set()
        self._closed = False
        self._input_ended = False
        self._was_probed = False
        """Whether a client that shares this process has sent it `server/discover`."""

    @property
    def is_starting(self) -> bool:
        return not (self._process and self._process.has_answered)

    @property
    def busy(self) -> bool:
        """Once its input has ended, a server may say more until it exits."""
        return super().busy or (self._input_ended and self._process is not None)

    @property
    def owes_reply(self) -> bool:
        return super().owes_reply and not (self._input_ended and self._process is None)

    async def start(self) -> None:
        if self.launch.backend.copy:
            from lostreply.proxy.backends.copies import copy_in

            await asyncio.to_thread(copy_in, self.launch)
        program, *arguments = self.launch.backend.command or ("",)
        env = {k: v for k, v in self.launch.inherited().items() if k != "LOSTREPLY_TOKEN"}
        env |= self.launch.backend.env
        process = _Process(self)
        try:
            argv = platform.command([program, *arguments], self.launch.folder, env)
            await process.start(argv, env)
        except (OSError, ValueError) as error:
            raise InputError(_not_started(program, error, env)) from None
        self._process = process
        self.incoming.on_change = process.flow
        asyncio.get_running_loop().call_later(
            _FIRST_NOTICE, self._show_wait, process, _FIRST_NOTICE
        )

    def _show_wait(self, process: _Process, waited: int) -> None:
        if process is not self._process or process.has_answered:
            return
        if self.owes_reply:
            program = os.path.basename((self.launch.backend.command or ("",))[0])
            text = f"still waiting for {program!r} to start, after {waited} s"
            log("slow_start", f"{text}. A first start may install it.", level="warning")
        loop = asyncio.get_running_loop()
        loop.call_later(_NEXT_NOTICE, self._show_wait, process, waited + _NEXT_NOTICE)

    def _send_request(self, message: Message, listener: Listener) -> None:
        self._was_probed |= message.method == wire.DISCOVER
        super()._send_request(message, listener)

    def _write(self, message: Message) -> None:
        if self._process is not None:
            self._process.outbox.put(message)
        elif self._closed or self._sole:
            asyncio.get_running_loop().call_soon(self._fail_all, wire.STOPPED)
        else:
            self._held = [message]
            self._chore(self._restart())

    def _chore(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    async def _restart(self) -> None:
        try:
            await self.start()
        except InputError as error:
            self._failed(f"The server could not be started again: {error}")
        else:
            self._greet_again()

    def _lost(self, process: _Process) -> None:
        if process is not self._process:
            return
        self._process = None
        self._changes.notify()
        self._chore(process.stop(0.2))
        probed, self._was_probed = self._was_probed, False
        only_opening = all(entry.method in _OPENINGS for entry in self._open.values())
        if probed and only_opening and not (process.has_served or self._sole or self._closed):
            self._outlive_probe()
            return
        status = process.transport.get_returncode()
        self._note_early_exit(status)
        if not self._input_ended or (status and self.busy):
            ended = "closed its output" if status is None else f"exited with status {status}"
            self._failed(f"The server {ended}.")
        self.on_exit()

    def _outlive_probe(self) -> None:
        """Some legacy servers exit on any request before `initialize`. That is their refusal."""
        entries, greeting = list(self._open.values()), self._handshake.first_request
        if greeting and (held := [each for each in entries if each.method == "initialize"]):
            self._held = [greeting.changed(id=each.sent_id) for each in held]
            self._chore(self._restart())
        for entry in entries:
            if entry.method == wire.DISCOVER:
                text = f"The server exited on {wire.DISCOVER}. Open with initialize."
                self._answer(wire.error(entry.sent_id, wire.METHOD_NOT_FOUND, text))

    def _note_early_exit(self, status: int | None) -> None:
        if status and not self.has_spoken:
            program = (self.launch.backend.command or ("",))[0]
            self.start_failure = (
                f"the command {program!r} exited with status {status} before it said anything. "
                "Run it by itself to see why."
            )

    def _failed(self, reason: str) -> None:
        self._held = None
        self.on_problem("backend_failed", reason)
        self._fail_all(reason)

    def end_input(self) -> None:
        self._input_ended = True
        if self._process:
            self._process.end_input()

    async def renew(self, launch: Launch) -> None:
        old, self.launch = self.launch, launch
        if launch.backend != old.backend:
            await self.restart(0.5)

    async def restart(self, patience: float) -> None:
        self._held = self._held or []
        await self._stop(patience)
        self._fail_all("The server was restarted.")
        await self._restart()

    async def close(self, patience: float = 1.0) -> None:
        self._closed = True
        await asyncio.gather(*self._chores)
        await self._stop(patience)
        self._fail_all(wire.STOPPED)

    async def _stop(self, patience: float) -> None:
        process, self._process = self._process, None
        if process and await process.stop(patience):
            self._note_early_exit(process.transport.get_returncode())


def _not_started(program: str, error: Exception, env: dict[str, str]) -> str:
    text = f"cannot start the command {program!r}: {getattr(error, 'strerror', None) or error}."
    if isinstance(error, FileNotFoundError) and not os.path.dirname(program):
        folders = filter(os.path.isdir, env.get("PATH", "").split(os.pathsep))
        with contextlib.suppress(OSError):
            names = (name for folder in folders for name in os.listdir(folder))
            if guess := nearest(program, (n for n in names if abs(len(n) - len(program)) < 3)):
                return f"{text} Did you mean {guess!r}?"
    return f"{text} Check its path, and that it can be executed."
