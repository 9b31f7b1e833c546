"""What makes one run distinct from another, and its scratch folder."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from lostreply.record.errors import InputError

_SCRATCH = ".scratch"


@dataclass(frozen=True)
class Identity:
    run: str
    scratch: str
    """The agent may see this name, so unlike `run` it says nothing about the scenario."""
    key: str
    canary: str
    trace_id: str

    @classmethod
    def new(cls, run: str | None = None) -> Identity:
        token = os.urandom(64).hex()
        return cls(
            run=run or f"{time.strftime('%Y%m%d-%H%M%S')}-{token[:6]}",
            scratch=token[6:22],
            key=token[22:70],
            canary=token[70:90],
            trace_id=token[90:122],
        )

    def scratch_in(self, out: Path) -> Path:
        """It is needed before the run's own folder may exist."""
        return out / _SCRATCH / self.scratch

    def variables(self, out: Path) -> dict[str, str]:
        """`RUN_ID` begins with a letter and is in lower case, so that it can name a schema."""
        return {"RUN_DIR": str(self.scratch_in(out)), "RUN_ID": f"r{self.scratch[:9]}"}

    def make_scratch(self, out: Path) -> None:
        try:
            while not self.scratch_in(out).is_dir():
                with contextlib.suppress(FileNotFoundError):  # Another run has just tidied up.
                    self.scratch_in(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write here: {error.strerror}.", str(out)) from None

    def keep_scratch(self, out: Path) -> None:
        """Move it beside the record."""
        with contextlib.suppress(OSError):
            self.scratch_in(out).rename(out / self.run / "scratch")
            remove_if_empty(out / _SCRATCH)

    def discard_scratch(self, out: Path) -> None:
        if self.scratch_in(out).exists():
            import shutil

            shutil.rmtree(self.scratch_in(out), ignore_errors=True)
            remove_if_empty(out / _SCRATCH)


def remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
