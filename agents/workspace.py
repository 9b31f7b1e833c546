"""An agent's working folder: the current one, without the files that hold the expected answer.

It is a temporary folder of links to the real entries, so relative paths still lead where they did.
This keeps a search from coming upon the answer. It is no sandbox.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from lostreply.record.campaign import CAMPAIGN_FILE, DEFAULT_OUT
from lostreply.record.exploration import EXPLORATION_FILE
from lostreply.record.ledger import LEDGER_FILE
from lostreply.record.logs import log
from lostreply.record.platform import WINDOWS
from lostreply.record.reader import RECORD_FILE

_MARKS = (CAMPAIGN_FILE, EXPLORATION_FILE, RECORD_FILE)
_BESIDE_A_LEDGER = (CAMPAIGN_FILE, EXPLORATION_FILE, LEDGER_FILE, "report.html")


@contextlib.contextmanager
def workspace(private: Collection[Path], argv: Sequence[str]) -> Iterator[Path]:
    """Where to start `argv`. What the agent creates there is moved to the real folder afterwards.

    Left out are the `private` paths, and output folders that are on the way to them or at most two
    levels down, unless `argv` names them. With nothing to leave out, this is the current folder.
    """
    here = Path.cwd()
    paths = [Path(each.rpartition("=")[2]) for each in argv if len(each) < 4096]
    named = {Path(os.path.abspath(each)) for each in paths}
    hidden = {each for each in map(Path.resolve, private) if here in each.parents}
    for entry in _entries(here):
        below = [entry] if _is_output(entry) else filter(_is_output, _entries(entry))
        hidden.update(below)
    hidden -= {folder for each in named for folder in (each, *each.parents)}
    if WINDOWS or not hidden:
        yield here  # On Windows, making a link takes a privilege.
        return
    climbed = max(Path(os.path.normpath(each)).parts.count("..") for each in paths)
    top = [here, *here.parents][: climbed + 1][-1]
    opened = {folder for each in hidden for folder in each.parents} | {here, *here.parents}
    wanted = {folder for each in (here, *named) for folder in (each, *each.parents)}
    copies: dict[Path, Path] = {}
    links: set[Path] = set()

    def mirror(real: Path, copy: Path) -> None:
        copy.mkdir()
        copies[copy] = real
        for entry in _entries(real):
            if entry in hidden or (_is_output(entry) and entry not in wanted):
                continue
            if entry in opened:
                mirror(entry, copy / entry.name)
            else:
                (copy / entry.name).symlink_to(entry)
                links.add(copy / entry.name)

    root = Path(tempfile.mkdtemp(prefix="work-")).resolve()
    mirror(top, root / (top.name or "root"))
    try:
        yield root / (top.name or "root") / here.relative_to(top)
    finally:
        try:
            for copy, real in copies.items():
                for entry in _entries(copy):
                    if entry not in copies and not (entry in links and entry.is_symlink()):
                        _move(entry, real / entry.name, replaces=entry in links)
        except OSError as error:
            log("files_left", f"what the agent wrote stays in {root}: {error}.")
        else:
            shutil.rmtree(root, ignore_errors=True)


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _is_output(entry: Path) -> bool:
    if entry.name in _BESIDE_A_LEDGER:
        return os.path.exists(entry.with_name(LEDGER_FILE))
    return entry.name == DEFAULT_OUT or any(os.path.exists(entry / mark) for mark in _MARKS)


def _move(made: Path, target: Path, *, replaces: bool) -> None:
    """Only a file that the agent could see is replaced. Beside any other, the new one is kept."""
    if os.path.lexists(target) and not (replaces and made.is_file() and target.is_file()):
        if made.is_dir() and not made.is_symlink() and target.is_dir() and not _is_output(target):
            for entry in _entries(made):
                _move(entry, target / entry.name, replaces=replaces)
            return
        target = target.with_name(f"{target.name}.{os.urandom(3).hex()}")
    shutil.move(made, target)
