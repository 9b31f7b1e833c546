"""An exploration's folder: claimed by one process, and continued only by the same question."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from lostreply.agents.program import same_agent
from lostreply.experiments.campaign.store import Store, has_calls
from lostreply.record import activity, exploration
from lostreply.record.campaign import CAMPAIGN_FILE
from lostreply.record.errors import InputError
from lostreply.record.exploration import EXPLORATION_FILE, FOUND_FOLDER, RUNS_FOLDER
from lostreply.record.jsonio import JsonObject
from lostreply.record.reader import RECORD_FILE

_MUST_STAY = {
    "claim_request": "--no-claim-request has changed",
    "scenario_hash": "the scenario has changed",
    "agent": "the agent has changed",
    "seed": "--seed has changed",
    "shrinks": "it was begun for another run, or by the other command",
}


@contextlib.contextmanager
def claimed(out: Path, question: JsonObject, *, resume: bool) -> Iterator[Store]:
    """The store of its runs, with what a crash left behind put in order."""
    if out.exists() and not out.is_dir():
        raise InputError("this is a file. Give --out a folder.", str(out))
    begun = (out / EXPLORATION_FILE).exists()
    if not begun and any((out / n).exists() for n in (RECORD_FILE, CAMPAIGN_FILE, RUNS_FOLDER)):
        raise InputError("this folder holds other runs. Give another --out.", str(out))
    lock = FileLock(out / activity.LOCK_FILE)
    try:
        out.mkdir(parents=True, exist_ok=True)
        with lock.acquire(timeout=activity.PATIENCE):
            _check(out, question, resume)
            (out / RUNS_FOLDER).mkdir(exist_ok=True)
            store = Store(out / RUNS_FOLDER)
            store.settle("crashed")
            try:
                yield store
            except InputError:
                store.settle("error")
                if not (begun or has_calls(store.folder)):  # Leave --out free for a retry.
                    shutil.rmtree(store.folder, ignore_errors=True)
                    (out / EXPLORATION_FILE).unlink()
                raise
    except Timeout:
        text = "another process is exploring here. Wait for it, or stop it."
        raise InputError(text, str(out)) from None
    except OSError as error:
        text = f"cannot write here: {error}. Mend that and use --resume, or give another --out."
        raise InputError(text, str(out)) from None


def conclude(out: Path, document: JsonObject) -> None:
    """Store the result. A file from before a resume goes if it has since been shrunk further."""
    before = exploration.load(out).get("found", ())
    exploration.save(out, document)
    if document["stop"]["reason"] != "interrupted":
        current = {each["file"] for each in document["found"]}
        for each in before:
            if each["file"] not in current and not (each["minimal"] and each["confirmed"]):
                (out / FOUND_FOLDER / Path(each["file"]).name).unlink(missing_ok=True)


def _check(out: Path, question: JsonObject, resume: bool) -> None:
    if not (out / EXPLORATION_FILE).exists():
        exploration.save(out, question)
        return
    if not resume:
        text = "there is an exploration here. Continue it with --resume, or give another --out."
        raise InputError(text, str(out))
    # The first release always asked.
    old: JsonObject = {"claim_request": True} | exploration.load(out)
    if same_agent(old["agent"], question["agent"]):
        old["agent"] = question["agent"]
    changes = [said for key, said in _MUST_STAY.items() if old.get(key) != question[key]]
    if old.get("guard", False) != question["guard"]:
        changes = [f"it was begun {'without' if question['guard'] else 'with'} --guard"]
    if changes:
        text = f"cannot resume: {'; '.join(changes)}. Undo that, or give another --out."
        raise InputError(text, str(out))
