"""A campaign's folder while it runs: claimed by one process, and mended after any crash."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from lostreply.agents.program import same_agent
from lostreply.experiments.campaign.plan import Slot
from lostreply.grading.grade import grade
from lostreply.record import activity, events
from lostreply.record.campaign import ABANDONED_FOLDER, CAMPAIGN_FILE, DEFAULT_OUT, Manifest
from lostreply.record.clock import now
from lostreply.record.errors import InputError
from lostreply.record.exploration import EXPLORATION_FILE
from lostreply.record.history import Record
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.ledger import LEDGER_FILE, Ledger, Totals, append_line, entries
from lostreply.record.reader import RECORD_FILE
from lostreply.record.verdict import VERDICT_FILE, Verdict


def new_out() -> Path:
    """A folder under ./lostreply-runs that no campaign has yet."""
    return Path(DEFAULT_OUT, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")


def existing(out: Path, shard: tuple[int, int] | None) -> Path | None:
    """The folder in which this campaign, or this shard of it, was begun."""
    pattern = f"shard-{shard[0]}-of-{shard[1]}-*/{CAMPAIGN_FILE}" if shard else CAMPAIGN_FILE
    return min((file.parent for file in out.glob(pattern)), default=None)


def locate(out: Path, manifest: Manifest, *, resume: bool) -> Path:
    """Where the campaign goes. Raises `InputError` where that would lose or mix anything."""
    if out.exists() and not out.is_dir():
        raise InputError("this is a file. Give --out a folder.", str(out))
    if (out / RECORD_FILE).exists():
        raise InputError("this is a run's folder. Give another --out.", str(out))
    if (out / EXPLORATION_FILE).exists():
        raise InputError("this is an exploration's folder. Give another --out.", str(out))
    if folder := existing(out, manifest.shard):
        if not resume:
            raise InputError(
                "there is a campaign here already. Continue it with --resume, or give another "
                "--out.",
                str(folder),
            )
        _refuse_changes(folder, manifest, "cannot resume")
        return folder
    for file in [*out.glob(CAMPAIGN_FILE), *out.glob(f"shard-*/{CAMPAIGN_FILE}")]:
        theirs = Manifest.load(file.parent).shard
        if not (theirs and manifest.shard and theirs[1] == manifest.shard[1]):
            how = "as --shard {}/{}".format(*theirs) if theirs else "without --shard"
            raise InputError(
                f"this campaign was run {how}. Do likewise, or give another --out.",
                str(file.parent),
            )
        _refuse_changes(file.parent, manifest, "this is a shard of another campaign")
    if manifest.shard:
        # With a name of its own, a repeated shard that is copied over this one stays visible.
        return out / "shard-{}-of-{}-{}".format(*manifest.shard, os.urandom(2).hex())
    if resume and (below := max(out.glob(f"*/{CAMPAIGN_FILE}"), default=None)):
        raise InputError(f"there is no campaign to resume. Did you mean {below.parent}?", str(out))
    return out


def _refuse_changes(folder: Path, new: Manifest, refusal: str) -> None:
    old = Manifest.load(folder)
    before, after = old.hashes, new.hashes
    changes = [f"{name} is left out" for name in before if name not in after]
    changes += [f"{name} is new" for name in after if name not in before]
    if old.guard != new.guard:
        changes.append(f"it was begun {'with' if old.guard else 'without'} --guard")
    else:
        changes += [f"{n} has changed" for n in after if before.get(n) not in (None, after[n])]
    if old.claim_requests != new.claim_requests and before.keys() == after.keys():
        was = "asked" if True in old.claim_requests - new.claim_requests else "not asked"
        changes.insert(0, f"the agent was {was} for a claim (--no-claim-request)")
    if not changes and list(before) != list(after) and new.shard:
        changes.append("the scenarios are in another order")
    if not same_agent(old.agent, new.agent):
        same_name = old.agent["name"] == new.agent["name"]
        how = "its script or settings differ" if same_name else f"it was {old.agent['name']}"
        changes.append(f"the agent has changed ({how})")
    changes += [
        f"--{name} was {getattr(old, name)}"
        for name in ("evidence", "seed", "trials")
        if getattr(old, name) != getattr(new, name)
    ]
    if changes:
        listed = "; ".join(changes[:5]) + "; ..." * (len(changes) > 5)
        raise InputError(f"{refusal}: {listed}. Undo that, or give another --out.", str(folder))


def has_calls(folder: Path) -> bool:
    """Whether an agent made a call in any run below `folder`."""
    records = folder.glob(f"**/{RECORD_FILE}")
    return any(b'"event":"request"' in each.read_bytes() for each in records)


class Store:
    """A campaign's runs and ledger in `folder`. Make it with `claimed` in order to write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.totals = Totals()
        self._ledger = Ledger(folder)
        self._done: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._open: set[str] = set()
        for entry in entries(folder):
            self._take(entry)

    @classmethod
    @contextlib.contextmanager
    def claimed(cls, folder: Path, manifest: Manifest) -> Iterator[Store]:
        lock = FileLock(folder / activity.LOCK_FILE)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=activity.PATIENCE)
        except Timeout:
            raise InputError(
                "another process is running this campaign. Wait for it, or stop it.", str(folder)
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot write here: {error.strerror}. Give another --out.", str(folder)
            ) from None
        try:
            if (folder / CAMPAIGN_FILE).exists():
                _refuse_changes(folder, manifest, "cannot resume")
            else:
                manifest.save(folder)
            yield cls(folder)
        finally:
            lock.release()

    def is_done(self, slot: Slot) -> bool:
        done, place = self._done[slot.scenario.id], slot.trial or 0
        return place < len(done) and bool(done[place])

    def start(self, slot: Slot) -> str:
        """Note an attempt before it begins, and name its run."""
        name = re.sub(r"[^A-Za-z0-9]+", "-", slot.scenario.id).strip("-")[:80] or "run"
        run = f"{name}-{slot.trial or 'control'}-{os.urandom(3).hex()}"
        self.note("start", run=run, scenario=slot.scenario.id, trial=slot.trial, seed=slot.seed)
        return run

    def finish(self, verdict: Verdict) -> None:
        self._take(self._ledger.finish(verdict))

    def note(self, event: str, **fields: Json) -> None:
        self._take(self._ledger.add(event, **fields))

    def settle(self, reason: str) -> None:
        """Deal with attempts that are no longer running: keep those that ended, mark the rest."""
        for run in sorted(self._open):
            folder = self.folder / run
            record = None
            with contextlib.suppress(InputError):
                record = Record.load(folder)
            if record and record.end and record.end.reason == "finished":
                verdict = grade(record)
                verdict.save(folder)
                self.finish(verdict)
                continue
            if record and not record.end:
                append_line(folder / RECORD_FILE, dict(events.end(now(), "abandoned")))
            if folder.is_dir():
                (folder / VERDICT_FILE).unlink(missing_ok=True)
                (self.folder / ABANDONED_FOLDER).mkdir(exist_ok=True)
                folder.rename(self.folder / ABANDONED_FOLDER / run)
            cost = record.end.agent.get("cost_usd") if record and record.end else None
            self.note("abandon", run=run, reason=reason, cost_usd=cost)

    def discard_if_unused(self) -> None:
        """Leave `--out` free for the corrected command, if no agent has done anything in it."""
        abandoned = self.folder / ABANDONED_FOLDER
        if self.totals.finished or has_calls(abandoned):
            return
        shutil.rmtree(abandoned, ignore_errors=True)
        for name in (CAMPAIGN_FILE, LEDGER_FILE, activity.LOCK_FILE):
            with contextlib.suppress(OSError):
                (self.folder / name).unlink()
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def _take(self, entry: JsonObject) -> None:
        self.totals.add(entry)
        if entry["event"] == "start":
            # The name becomes a path that is moved, and a ledger may come from anywhere.
            if re.fullmatch(r"[\w-]+", entry["run"]):
                self._open.add(entry["run"])
        elif entry["event"] in ("finish", "abandon"):
            self._open.discard(entry["run"])
        if entry["event"] == "finish":
            done, place = self._done[entry["scenario"]], entry.get("trial") or 0
            done.extend(bytes(max(0, place + 1 - len(done))))
            done[place] = 1
