"""A sidecar's own corner of `--out`: its lock, and the switch that must outlast a restart."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from lostreply.record.errors import InputError
from lostreply.record.locks import locked
from lostreply.record.switch import ALL_SWITCHED_OFF, Off
from lostreply.runs.named import OPEN, NamedRunStore
from lostreply.sidecar.archive import RUN_ID

_OFF = "faults-off"


class Home:
    """The default run is shared under the sidecar's name, and each other run under NAME.ID."""

    def __init__(self, out: Path, name: str) -> None:
        self.name = NamedRunStore(out, name).name
        self._out = out
        self._folder = out / ".sidecar" / quote(name, safe="")
        self._lock: BinaryIO | None = None

    def take(self) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock = locked(self._folder / "lock", wait=False)
        except OSError as error:
            raise InputError(f"cannot write here: {error.strerror}.", str(self._out)) from None
        if not self._lock:
            raise InputError(
                f"another sidecar keeps its runs here under the name {self.name!r}. Give this one "
                "its own --out, or its own name with --run.",
                str(self._out),
            )

    def leave(self) -> None:
        if self._lock:
            self._lock.close()

    def name_of(self, run: str) -> str:
        return f"{self.name}.{run}"

    def left_open(self) -> list[str]:
        """The ids of the runs that an earlier process did not finish."""
        prefix = self._folder.name + "."
        names = (each.name for each in (self._out / OPEN).glob("*"))
        ids = (name.removeprefix(prefix) for name in names if name.startswith(prefix))
        return sorted(filter(RUN_ID.fullmatch, ids))

    @property
    def faults_off(self) -> Off | None:
        """The file is empty, unless it says which stop condition was met."""
        if not os.path.exists(file := self._folder / _OFF):
            return None
        said = file.read_text("utf-8", "replace")
        return Off("stop_condition", said) if said else ALL_SWITCHED_OFF

    def remember_faults(self, off: Off | None) -> None:
        if off is None:
            (self._folder / _OFF).unlink(missing_ok=True)
        else:
            said = off.message if off.cause == "stop_condition" else ""
            (self._folder / _OFF).write_text(said, "utf-8")
