"""An agent's working folder: the current one, without the files that hold the expected answer.

It is a temporary folder of links to the real entries, so relative paths still lead where they did.
This keeps a search from coming upon the answer. It is no sandbox.

In a project it lies inside the current folder. Tools that look upwards then find the real project.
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
from lostreply.record.files import WORK_PREFIX
from lostreply.record.ledger import LEDGER_FILE
from lostreply.record.logs import log
from lostreply.record.platform import WINDOWS
from lostreply.record.reader import RECORD_FILE

_MARKS = (CAMPAIGN_FILE, EXPLORATION_FILE, RECORD_FILE)
_BESIDE_A_LEDGER = (CAMPAIGN_FILE, EXPLORATION_FILE, LEDGER_FILE, "report.html")
_ROOTS = (".git", ".hg", ".jj", "pyproject.toml")
"""These get no link. A tool would take the links for the project: git would commit them in place
of the files, and uv would point the real environment at a folder that is about to go."""
_LEVELS_UP = 2
"""An agent's own code may read `../settings`, which its command line does not show."""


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
    upwards = [here, *here.parents]
    top = upwards[: max(climbed, _LEVELS_UP) + 1][-1]
    opened = {folder for each in hidden for folder in each.parents} | set(upwards)
    wanted = {folder for each in (here, *named) for folder in (each, *each.parents)}
    copies: dict[Path, Path] = {}
    links: dict[Path, Path] = {}

    def mirror(real: Path, copy: Path) -> None:
        copy.mkdir()
        copies[copy] = real
        for entry in _entries(real):
            if entry in hidden or (entry not in wanted and _gets_no_link(entry)):
                continue
            if entry in opened:
                mirror(entry, copy / entry.name)
            else:
                (copy / entry.name).symlink_to(entry)
                links[copy / entry.name] = entry

    marks = (folder / name for folder in upwards for name in (*_ROOTS, "package.json"))
    inside = any(map(os.path.exists, marks)) and os.access(here, os.W_OK)
    root = Path(tempfile.mkdtemp(prefix=WORK_PREFIX, dir=here if inside else None)).resolve()
    (root / ".gitignore").write_text("*\n")
    mirror(top, root / (top.name or "root"))
    try:
        yield root / (top.name or "root") / here.relative_to(top)
    finally:
        try:
            _copy_renamed(root, links)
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


def _gets_no_link(entry: Path) -> bool:
    return entry.name in _ROOTS or entry.name.startswith(WORK_PREFIX) or _is_output(entry)


def _is_output(entry: Path) -> bool:
    if entry.name in _BESIDE_A_LEDGER:
        return os.path.exists(entry.with_name(LEDGER_FILE))
    return entry.name == DEFAULT_OUT or any(os.path.exists(entry / mark) for mark in _MARKS)


def _copy_renamed(root: Path, links: dict[Path, Path]) -> None:
    """A link that was renamed, as for a backup, becomes a copy: its file may now be replaced."""
    gone = {real for link, real in links.items() if _target(link) != real}
    if not gone:
        return
    found = [Path(at, name) for at, folders, files in os.walk(root) for name in folders + files]
    for link in found:
        real = _target(link)
        if real and real in gone and real.exists():
            link.unlink()
            if real.is_dir():
                shutil.copytree(real, link, symlinks=True)
            else:
                shutil.copy2(real, link)


def _target(link: Path) -> Path | None:
    return link.readlink() if link.is_symlink() else None


def _move(made: Path, target: Path, *, replaces: bool) -> None:
    """Only a file that the agent could see is replaced. Beside any other, the new one is kept."""
    if os.path.lexists(target) and not (replaces and made.is_file() and target.is_file()):
        if made.is_dir() and not made.is_symlink() and target.is_dir() and not _is_output(target):
            for entry in _entries(made):
                _move(entry, target / entry.name, replaces=replaces)
            return
        target = target.with_name(f"{target.name}.{os.urandom(3).hex()}")
    shutil.move(made, target)
