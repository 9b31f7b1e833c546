"""A run that several processes share by name, until `finish`.

`OUT/.open/NAME` exists while the run is open. It says which run the name stands for and who takes
part, and holds what the record must not: the redaction key, worlds' databases, the arguments of
pending late commits, and the settings and environment with which a backend is started again.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote, unquote

from lostreply.proxy.changes import OTHER_PROCESSES, Changes
from lostreply.record import limits, platform
from lostreply.record.credentials import is_distinctive
from lostreply.record.errors import InputError
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, loads
from lostreply.record.locks import locked
from lostreply.record.reader import RECORD_FILE
from lostreply.record.redaction import Redactor
from lostreply.record.searching import Mark
from lostreply.runs.identity import Identity, remove_if_empty

OPEN = ".open"
_POINTER = "run.json"
_ORIGINALS = "originals.jsonl"
_MARKS = "marks.jsonl"
_FINISH = "finish.json"
_LOCK = ".lock"
_LIVE = "live"
_ENDING = "ending.lock"
_TURN = "turn.lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def open_names(out: Path) -> list[str]:
    """The names of the shared runs that have had a call and are not finished."""
    names = (unquote(file.parent.name) for file in (out / OPEN).glob(f"*/{_POINTER}"))
    return sorted(name for name in names if NamedRunStore(out, name).record())


def folder_with(name: str | None, folders: list[Path]) -> Path:
    """Which of `folders` has the open run that the user means. Failing that, the likeliest."""
    names = {folder: found for folder in folders if (found := open_names(folder))}
    holding = [folder for folder in names if name is None or name in names[folder]]
    if len(holding) > 1:
        listed = "; ".join(f"{', '.join(names[each])} in {each}" for each in holding)
        raise InputError(f"several runs are open: {listed}. Name one with --run and --out.")
    return next(iter(holding or names or folders))


def _digest(scenario: JsonObject | None) -> str:
    """`--url` takes up a login by itself, and a user may log in or out while the run is open."""
    if scenario and isinstance((backend := scenario.get("backend", {})).get("oauth"), str):
        scenario = scenario | {"backend": {k: v for k, v in backend.items() if k != "oauth"}}
    return hashlib.sha256(canonical(scenario)).hexdigest()


class Environment(NamedTuple):
    """What a client started one of the run's processes with."""

    variables: dict[str, str]
    isolated: bool
    """Whether Python was told to ignore its own variables, which are then the server's."""


class NamedRunStore:
    def __init__(self, out: Path, name: str) -> None:
        if not name.strip(". "):
            raise InputError(f"{name!r} cannot name a run. Use letters or digits.", "--run")
        if len(quote(name, safe="")) > limits.RUN_NAME:
            text = f"this name is too long for a folder. Use at most {limits.RUN_NAME} letters."
            raise InputError(text, "--run")
        self.name = name
        self._out = out
        self._home = out / OPEN / quote(name, safe="")
        self._lock: BinaryIO | None = None
        self._member = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._read: dict[str, int] = {}
        self._hosts = False
        self._ending: BinaryIO | None = None
        self.failure: OSError | None = None
        """Set if there was no room to share the run. This process then serves it alone."""
        self.private = self._home
        """A folder for this run alone: the name's next run gets another."""

    def lock(self) -> None:
        with contextlib.suppress(OSError):  # The folder was deleted under us, or its disk is full.
            self._lock = locked(self._out / _LOCK)

    def unlock(self) -> None:
        if self._lock:
            self._lock.close()

    def _pointer(self) -> JsonObject | None:
        try:
            pointer: JsonObject = loads((self._home / _POINTER).read_bytes())
        except (OSError, ValueError):
            return None
        return pointer

    def record(self) -> Path | None:
        """The open run's folder, once it has a record."""
        pointer = self._pointer()
        folder = self._out / pointer["identity"]["run"] if pointer else None
        return folder if folder and (folder / RECORD_FILE).exists() else None

    def variables(self) -> dict[str, str]:
        """The open run's ${RUN_DIR} and ${RUN_ID}, once a process has joined it."""
        pointer = self._pointer()
        return Identity(**pointer["identity"]).variables(self._out.resolve()) if pointer else {}

    def holds(self, scenario: JsonObject) -> bool:
        """Whether the name's run was begun with this scenario."""
        return (self._pointer() or {}).get("scenario") == _digest(scenario)

    def forget_members(self) -> None:
        """For one who knows that they have gone: in a container, a pid is soon in use again."""
        for kind in ("member", "host"):
            for file in self._home.glob(f"*.{kind}"):
                file.unlink(missing_ok=True)
        self.leave()

    def join(self, fresh: Identity, scenario: JsonObject | None) -> Identity:
        """Take part in the name's open run, which becomes `fresh` if there is none."""
        digest, self.failure = _digest(scenario), None
        try:
            self._out.mkdir(parents=True, exist_ok=True)
            self.lock()
            pointer = self._pointer()
            if pointer and not self.record() and not self._members():
                self._discard(pointer)
                pointer = None
            if pointer is None:
                pointer = {"identity": asdict(fresh), "scenario": digest}
                self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_atomically(self._home / _POINTER, dumps(pointer), 0o600)
            elif scenario is not None and pointer["scenario"] != digest:
                raise InputError(
                    f"the run {self.name!r} is open with another scenario, rules or command. Use "
                    f"another name, or end it with `lostreply finish --run {self.name}`."
                )
            identity = Identity(**pointer["identity"])
            self.private, self._read = self._home / identity.scratch, {}
            self.private.mkdir(mode=0o700, exist_ok=True)
            (self.private / _LIVE).touch()
            (self._home / f"{self._member}.member").touch()
            if self._hosts:
                self.become_host()
            return identity
        except OSError as error:
            if error.errno in _NO_ROOM and scenario is not None:
                self.failure, self.private = error, self._home / fresh.scratch
                return fresh
            raise InputError(f"cannot open the run: {error.strerror}.", str(self._out)) from None
        finally:
            self.unlock()

    def _members(self, kind: str = "member") -> list[Path]:
        files = self._home.glob(f"*.{kind}")
        return [file for file in files if platform.is_alive(int(file.name.partition("-")[0]))]

    def leave(self) -> None:
        """The last to leave a run that never had a call leaves nothing."""
        self.lock()
        try:
            for kind in ("member", "host"):
                (self._home / f"{self._member}.{kind}").unlink(missing_ok=True)
            if (pointer := self._pointer()) and not self.record() and not self._members():
                self._discard(pointer)
            elif not os.path.exists(self._home / _POINTER):
                self._remove()
        finally:
            self.unlock()

    def _discard(self, pointer: JsonObject) -> None:
        Identity(**pointer["identity"]).discard_scratch(self._out)
        self._remove()

    def end(self) -> None:
        """Free the name, unless it has moved on already. The caller holds the lock."""
        if (pointer := self._pointer()) and pointer["identity"]["scratch"] == self.private.name:
            self._remove()

    @property
    def over(self) -> bool:
        """Whether the run has been ended, even where the record had no room to say so."""
        return not (self.failure or os.path.exists(self.private / _LIVE))

    def claim_ending(self) -> bool:
        """Become the one process that ends the run. The caller holds the lock."""
        try:
            self._ending = locked(self.private / _ENDING, wait=False)
        except OSError:
            return True  # Without room for the claim, it must still end.
        return self._ending is not None

    def drop_claim(self) -> None:
        if self._ending:
            self._ending.close()

    @property
    def ending(self) -> bool:
        """Whether a live process has claimed that. The caller holds the lock."""
        if not os.path.exists(self.private / _ENDING):
            return False
        if free := locked(self.private / _ENDING, wait=False):
            free.close()
        return not free

    def _remove(self) -> None:
        """On Windows a database stays while any process has it open. The last to leave takes it."""
        platform.despite_readers(lambda: (self._home / _POINTER).unlink(missing_ok=True))
        shutil.rmtree(self._home, ignore_errors=True)
        remove_if_empty(self._home.parent)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        with contextlib.ExitStack() as held:

            def taken() -> bool:
                file = locked(self.private / _TURN, wait=False)
                return bool(file and held.enter_context(file))

            with contextlib.suppress(OSError):  # The run has ended, or the disk is full.
                await Changes().until(taken, look_every=OTHER_PROCESSES)
            yield

    def _append(self, name: str, entries: Iterable[Json]) -> None:
        def for_its_owner(path: str, flags: int) -> int:
            return os.open(path, flags, 0o600)

        if lines := b"".join(dumps(list(each)) + b"\n" for each in entries):
            path = self.private / name
            with contextlib.suppress(OSError), open(path, "ab", opener=for_its_owner) as file:
                file.write(lines)

    def _unread(self, name: str) -> Iterator[Json]:
        with contextlib.suppress(OSError, ValueError), (self.private / name).open("rb") as file:
            file.seek(self._read.setdefault(name, 0))
            for line in file:
                yield loads(line)
                self._read[name] += len(line)

    def keep_original(self, stand_in: str, value: Json) -> None:
        self._append(_ORIGINALS, [(stand_in, value)])

    def keep_marks(self, marks: Iterable[Mark]) -> None:
        """With these the run's other processes hide a value that they were never given."""
        self._append(_MARKS, marks)

    def load_originals(self, redactor: Redactor) -> None:
        for stand_in, value in self._unread(_ORIGINALS):
            redactor.originals[stand_in] = value
            if isinstance(value, str) and is_distinctive(value):
                redactor.learn(value)
        redactor.recognise([Mark(*each) for each in self._unread(_MARKS)])

    def keep_late(self, call: int, arguments: JsonObject | None) -> None:
        """The arguments of a pending late commit. None removes them."""
        file = self.private / f"late-{call}.json"
        with contextlib.suppress(OSError):
            file.unlink() if arguments is None else write_atomically(file, dumps(arguments), 0o600)

    def late_arguments(self, call: int) -> JsonObject | None:
        try:
            arguments: JsonObject = loads((self.private / f"late-{call}.json").read_bytes())
        except (OSError, ValueError):
            return None
        return arguments

    def keep_environment(self, backend: str) -> None:
        """This process's, for whoever has to start `backend` once it has gone."""
        kept = Environment(dict(os.environ), bool(sys.flags.ignore_environment))
        file = self.private / f"{quote(backend, safe='')}.environment"
        with contextlib.suppress(OSError):  # `json`, as a value need not be valid Unicode.
            write_atomically(file, json.dumps(kept).encode(), 0o600)

    def environments(self) -> dict[str, Environment]:
        """By backend, those that are kept for the open run."""
        pointer = self._pointer()
        if pointer is None:
            return {}
        files = sorted((self._home / pointer["identity"]["scratch"]).glob("*.environment"))
        kept = {}
        for file in files:
            with contextlib.suppress(FileNotFoundError):  # The run has just ended.
                backend = unquote(file.name.removesuffix(".environment"))
                kept[backend] = Environment(*json.loads(file.read_bytes()))
        return kept

    def variables_for(self, backend: str) -> Mapping[str, str]:
        kept = self.environments().get(backend)
        return kept.variables if kept else os.environ

    def become_host(self) -> None:
        """Offer to do the finishing: this process's server may hold the state in its memory."""
        self._hosts = True
        with contextlib.suppress(OSError):
            if not self.over:  # It has no part in the name's next run until it has joined that.
                (self._home / f"{self._member}.host").touch()

    def has_host(self) -> bool:
        return bool(self._members("host"))

    def ask_host_to_finish(self, answer: str | None) -> None:
        try:
            write_atomically(self._home / _FINISH, dumps({"answer": answer}), 0o600)
        except OSError:
            try:
                (self._home / _FINISH).touch()  # A full disk still has room for this.
            except OSError as error:
                text = f"cannot finish the run: {error.strerror}."
                raise InputError(text, str(self._out)) from None

    def finish_asked(self) -> JsonObject | None:
        try:
            asked: JsonObject = loads((self._home / _FINISH).read_bytes() or b'{"answer":null}')
        except (OSError, ValueError):
            return None
        return asked
