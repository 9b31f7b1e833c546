"""A campaign as it is stored: `campaign.json`, a ledger, and a folder for each run.

Readers need four functions, each of which takes any PATH: `find_campaigns`, `counted_runs`,
`verdicts` and `verify`. None of them holds more than the names of the runs in memory.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields
from itertools import islice
from pathlib import Path

from lostreply.record import versions
from lostreply.record.activity import is_active
from lostreply.record.errors import InputError, damage
from lostreply.record.files import write_atomically
from lostreply.record.jsonio import Json, JsonObject, canonical, dumps, loads
from lostreply.record.ledger import LEDGER_FILE, Ledger, Totals, checksum, entries
from lostreply.record.reader import RECORD_FILE, read_events
from lostreply.record.verdict import VERDICT_FILE, Evidence, Verdict

CAMPAIGN_FILE = "campaign.json"
DEFAULT_OUT = "lostreply-runs"
ABANDONED_FOLDER = ".abandoned"
"""Hidden, so that nothing that looks for runs finds them."""
STILL_RUNNING = "is still running"
"""In a gap that will close by itself."""
_READERS, _BATCH = 4, 500
_SEPARATOR = re.compile(r"[/\\:\0]")


def digest(document: Json) -> str:
    """The hash by which scenarios and campaigns are told apart."""
    return hashlib.sha256(canonical(document)).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """`campaign.json`: what was to be run. It is written once and never changed."""

    scenarios: list[JsonObject]
    """Each has `id`, `source`, `control`, `document` (masked) and `hash` (of it unmasked).
    One that got rules from `--fault` has those as `added_faults`."""
    agent: JsonObject
    """It has `name`; an outside agent also has `command`."""
    evidence: Evidence = "unknown"
    seed: int = 0
    trials: int = 1
    shard: tuple[int, int] | None = None
    """(I, N), with I from 1."""
    versions: dict[str, str] = field(default_factory=dict)
    at: int = 0
    started_in: str | None = None
    """For an agent that is a command, the folder to which its relative paths refer."""

    @property
    def hashes(self) -> dict[str, str]:
        """By scenario id."""
        return {each["id"]: each["hash"] for each in self.scenarios}

    @property
    def claim_requests(self) -> set[bool]:
        """Whether its scenarios ask the agent for a claim. Some may, and others not."""
        return {each.get("document", {}).get("claim_request", True) for each in self.scenarios}

    @property
    def guard(self) -> bool:
        """Whether any of its scenarios ran with the guard. Their hashes say so too."""
        return any(each.get("document", {}).get("guard") for each in self.scenarios)

    @property
    def id(self) -> str:
        """Equal for the shards of one campaign, wherever and whenever they ran."""
        return digest([self.hashes, self.agent, self.evidence, self.seed, self.trials])[:12]

    @property
    def planned(self) -> int:
        """How many trials the campaign has, over all of its shards."""
        return len(self.scenarios) * self.trials

    def save(self, folder: Path) -> None:
        """Begin a campaign in `folder`."""
        document = {"version": versions.CURRENT["campaign"], "id": self.id, **asdict(self)}
        content = dumps(document) + b"\n"
        folder.mkdir(parents=True, exist_ok=True)
        Ledger(folder).add("open", files={CAMPAIGN_FILE: hashlib.sha256(content).hexdigest()})
        write_atomically(folder / CAMPAIGN_FILE, content)

    @classmethod
    def load(cls, folder: Path) -> Manifest:
        file = folder / CAMPAIGN_FILE
        try:
            document = loads(file.read_bytes())
            document = versions.upgraded("campaign", document, document.get("version"), str(file))
            document.setdefault("started_in", None)
            known = {each.name: document[each.name] for each in fields(cls)}
            known["shard"] = known["shard"] and tuple(known["shard"])
            manifest = cls(**known)
            _ = manifest.id
        except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
            raise InputError(
                f"cannot read the campaign: {damage(error)}. Restore it from a copy.", str(file)
            ) from None
        return manifest


@dataclass
class Campaign:
    """One campaign: a folder, or the folders of its shards."""

    manifest: Manifest
    shards: dict[int, list[Path]]
    """The folders found for each shard. Without shards, the one folder is under 1."""

    @property
    def folders(self) -> list[Path]:
        """Those that count: of a repeated shard, only the first."""
        return [found[0] for _, found in sorted(self.shards.items())]

    def entries(self, only: str = "") -> Iterator[JsonObject]:
        for folder in self.folders:
            yield from entries(folder, only)

    def runs(self) -> Iterator[Path]:
        """The finished runs, controls included, in the order in which they ended."""
        for folder in self.folders:
            yield from (folder / entry["run"] for entry in _finished(folder))

    def verdicts(self) -> Iterator[Verdict]:
        return _verdicts(self.runs())

    def totals(self) -> Totals:
        totals = Totals()
        for folder in self.folders:
            for entry in _ledger(folder):
                totals.add(entry)
        return totals

    def gaps(self) -> list[str]:
        """A sentence for each missing or repeated shard, and for trials that have not run."""
        count = self.manifest.shard[1] if self.manifest.shard else 1
        gaps = [
            f"Shard {index}/{count} is missing."
            for index in range(1, count + 1)
            if index not in self.shards
        ]
        for index, (first, *others) in sorted(self.shards.items()):
            if others:
                gaps.append(
                    f"Shard {index}/{count} is repeated: {first} counts, and "
                    f"{', '.join(map(str, others))} does not."
                )
            planned = len(range(index - 1, self.manifest.planned, count))
            done = sum(not entry.get("control") for entry in _finished(first))
            if done < planned:
                what = f"Shard {index}/{count}" if self.manifest.shard else "The campaign"
                so_far = f"{done} of {planned} trials have run."
                resume = "Continue it with `lostreply run --resume`."
                gaps.append(
                    f"{what} {STILL_RUNNING}: {so_far}"
                    if is_active(first)
                    else f"{what} is unfinished: {so_far} {resume}"
                )
        return gaps

    def verify(self) -> list[str]:
        """A sentence for each file that is not as the campaign wrote it."""
        return [flaw for folder in self.folders for flaw in _flaws(folder)]


def find_campaigns(path: Path) -> list[Campaign]:
    """The campaigns at or below `path`, with the shards of each brought together."""
    return campaigns_and_runs(path)[0]


def counted_runs(path: Path) -> Iterator[Path]:
    """Each campaign's finished runs, then the runs of no campaign, which may be ungraded."""
    campaigns, loose = campaigns_and_runs(path)
    for campaign in campaigns:
        yield from campaign.runs()
    yield from loose


def verdicts(path: Path) -> Iterator[Verdict]:
    """The verdicts of `counted_runs`, controls included. A run without one is passed over."""
    return _verdicts(counted_runs(path))


def verify(path: Path) -> list[str]:
    """A sentence for each file at or below `path` that is not as its campaign wrote it."""
    folder = _folder(path)
    if (folder / RECORD_FILE).exists():
        folder = folder.resolve()
        listed = (each for each in _finished(folder.parent) if each["run"] == folder.name)
        return [flaw for entry in listed for flaw in _changed(str(folder), entry["files"])]
    return [flaw for campaign in find_campaigns(folder) for flaw in campaign.verify()]


def _verdicts(runs: Iterable[Path]) -> Iterator[Verdict]:
    for run in runs:
        try:
            yield Verdict.load(run)
        except InputError:
            if (run / VERDICT_FILE).exists():
                raise


def _ledger(folder: Path, only: str = "") -> Iterator[JsonObject]:
    """The entries, without any `finish` that is malformed or that repeats an earlier one."""
    seen: set[str] = set()
    for entry in entries(folder, only):
        if entry["event"] == "finish":
            run = entry.get("run")
            whole = isinstance(entry.get("files"), dict) and "outcome" in entry
            if not whole or not isinstance(run, str) or run in seen:
                continue
            # These names become paths, and a ledger may come from anywhere.
            if run == ".." or _SEPARATOR.search(run + "".join(entry["files"])):
                continue
            seen.add(run)
        yield entry


def _finished(folder: Path) -> Iterator[JsonObject]:
    return _ledger(folder, "finish")


def _folder(path: Path) -> Path:
    if not path.exists():
        raise InputError("no such run or folder.", str(path))
    return path.parent if path.is_file() else path


def _children(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as found:
            return sorted(
                each.name
                for each in found
                if each.is_dir(follow_symlinks=False) and not each.name.startswith(".")
            )
    except OSError as error:
        raise InputError(f"cannot read the folder: {error.strerror}.", str(folder)) from None


def _unlisted(folder: Path) -> list[Path]:
    """The folders in a campaign's folder that its ledger does not name."""
    names = _children(folder)
    for kind in ("start", ""):  # Start entries are short, and as a rule they name every run.
        listed = {str(entry.get("run")) for entry in entries(folder, kind)} if names else ()
        names = [name for name in names if name not in listed]
    return [folder / name for name in names]


def _of_a_campaign(folder: Path) -> bool:
    try:
        return "campaign" in next(read_events(folder)).get("labels", {})
    except InputError:
        return False


def campaigns_and_runs(path: Path) -> tuple[list[Campaign], list[Path]]:
    """The campaigns at or below `path`, and the runs that belong to none, in one walk."""
    campaigns: dict[object, Campaign] = {}
    loose: list[Path] = []
    waiting = [_folder(path)]
    while waiting:
        folder = waiting.pop()
        if (folder / RECORD_FILE).exists():
            loose.append(folder)
        elif (folder / CAMPAIGN_FILE).exists():
            manifest = Manifest.load(folder)
            index, count = manifest.shard or (1, 1)
            key = (manifest.id, count) if manifest.shard else folder
            campaign = campaigns.setdefault(key, Campaign(manifest, {}))
            campaign.shards.setdefault(index, []).append(folder)
            waiting += [each for each in reversed(_unlisted(folder)) if not _of_a_campaign(each)]
        else:
            waiting += [folder / name for name in reversed(_children(folder))]
    return list(campaigns.values()), loose


def _flaws(folder: Path) -> Iterator[str]:
    yield from _changed_runs(folder)
    if not (openings := list(entries(folder, "open"))):
        yield f"{folder / LEDGER_FILE} is missing, or has lost its opening entry."
        return
    yield from _changed(str(folder), openings[-1].get("files", {}))
    for stray in filter(_of_a_campaign, _unlisted(folder)):
        yield f"{stray} is not in the campaign's ledger, and does not count."


def _changed_runs(folder: Path) -> Iterator[str]:
    """In threads, as most of the time goes on waiting for the disk."""
    from concurrent.futures import ThreadPoolExecutor

    def check(batch: list[JsonObject]) -> list[str]:
        runs = ((os.path.join(folder, entry["run"]), entry["files"]) for entry in batch)
        return [flaw for run in runs for flaw in _changed(*run)]

    finished = _finished(folder)
    with ThreadPoolExecutor(_READERS) as pool:
        while (batches := [list(islice(finished, _BATCH)) for _ in range(_READERS)])[0]:
            for flaws in pool.map(check, batches):
                yield from flaws


def _changed(folder: str, files: dict[str, str]) -> Iterator[str]:
    for name, expected in files.items():
        file = os.path.join(folder, name)
        try:
            if checksum(file) != expected:
                yield f"{file} has changed since it was written: its checksum differs."
        except OSError:
            yield f"{file} is missing or cannot be read."
