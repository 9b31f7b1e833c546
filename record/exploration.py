"""An exploration as it is stored: `exploration.json`, its `runs/`, and what it `found/`.

docs/how-to/explore.md lists the file's fields. Until the first search ends, it holds only the
question.
"""

from __future__ import annotations

from pathlib import Path

from lostreply.record import versions
from lostreply.record.errors import InputError, damage
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import JsonObject, dumps, loads

EXPLORATION_FILE = "exploration.json"
RUNS_FOLDER = "runs"
FOUND_FOLDER = "found"


def save(folder: Path, document: JsonObject) -> None:
    versioned = {"version": versions.CURRENT["exploration"], **document}
    write_atomically(folder / EXPLORATION_FILE, dumps(versioned) + b"\n")


def load(folder: Path) -> JsonObject:
    file = folder / EXPLORATION_FILE
    try:
        document = loads(file.read_bytes())
        document = versions.upgraded("exploration", document, document.get("version"), str(file))
        _ = document["scenario"], document["agent"]["name"], document["budget"]
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(
            f"cannot read the exploration: {damage(error)}. Restore it from a copy.", str(file)
        ) from None
    loaded: JsonObject = document
    return loaded


def home_of(run: Path) -> Path | None:
    """The folder of the exploration that made this run, if one did."""
    above = (run if run.parent.name == RUNS_FOLDER else run.resolve()).parent
    is_one = above.name == RUNS_FOLDER and (above.parent / EXPLORATION_FILE).exists()
    return above.parent if is_one else None
