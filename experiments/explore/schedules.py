"""Sites, schedules, and the one order in which a schedule is simpler than another."""

from __future__ import annotations

import glob
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from lostreply.faults.rules import parse_rule
from lostreply.faults.settings import TRIGGERS
from lostreply.record.history import Record
from lostreply.record.jsonio import JsonObject, canonical

Schedule = tuple[JsonObject, ...]
"""Rules in canonical form, in the order in which they fire."""

_TRIGGERS = {each.key for each in TRIGGERS} - {"for"}
"""What a site takes the place of. `for` says how long the fault lasts, and not where."""


class Site(NamedTuple):
    """A tool and its occurrence in a run."""

    backend: str
    tool: str
    """As a glob that matches it alone."""
    nth: int

    def __str__(self) -> str:
        return f"{self.backend}{'.' * bool(self.backend)}{self.tool} #{self.nth}"


def sites_in(record: Record) -> dict[int, Site]:
    """The site of each call, by its number."""
    counts: Counter[tuple[str, str]] = Counter()
    sites = {}
    for call in record.calls.values():
        counts[call.backend, call.tool] += 1
        nth = counts[call.backend, call.tool]
        sites[call.number] = Site(call.backend, glob.escape(call.tool), nth)
    return sites


def site_of(rule: JsonObject) -> Site:
    tool = rule.get("tool", "*")
    named = tool if isinstance(tool, str) else "|".join(tool)
    return Site(rule.get("backend", ""), named, rule.get("nth", 1))


def placed(rule: JsonObject, site: Site) -> JsonObject:
    """The rule's fault, aimed at this site."""
    kept = {key: value for key, value in rule.items() if key not in _TRIGGERS}
    backend = {"backend": site.backend} if site.backend else {}
    return parse_rule({**kept, **backend, "tool": site.tool, "nth": site.nth}).document()


def as_fired(record: Record) -> Schedule:
    """What happened, with nothing left to chance: a rule for each firing, and none for the rest."""
    sites = sites_in(record)
    rules: list[JsonObject] = []
    begun: set[int] = set()
    for call in record.calls.values():
        if call.fault is None:
            continue
        rule, first = record.rules[call.fault.rule], call.fault.rule not in begun
        begun.add(call.fault.rule)
        parsed = parse_rule(rule)
        at_random = parsed.probability is not None or parsed.every is not None
        # The firings of such a rule hang together, by the clock or by the moment they show.
        whole = parsed.duration or parsed.fault.lasting or rule.get("frozen")
        if whole and not at_random:
            rules += [rule] * first
        else:
            once = {key: value for key, value in rule.items() if key != "for"}
            rule = placed(once, sites[call.number])
            rules.append(rule | {"times": 1} if parsed.fault.lasting else rule)
    return tuple(rules)


def complexity(schedule: Schedule) -> tuple[int, int, bytes]:
    """Simpler is: fewer rules, then earlier occurrences, then first in the alphabet."""
    return len(schedule), sum(site_of(rule).nth for rule in schedule), canonical(schedule)


def family(rule: JsonObject) -> str:
    """One name for the faults that put an agent in the same position."""
    name: str = rule["fault"]
    if name == "malformed" or (name == "server_error" and rule.get("committed")):
        return "lost_reply"
    return "lost_request" if name in ("server_error", "session_loss") else name


def signature(schedule: Iterable[JsonObject]) -> Counter[tuple[str, str, str]]:
    """A key that is equal for schedules that do the same to the same tools, at any occurrence."""
    return Counter((family(rule), *site_of(rule)[:2]) for rule in schedule)


def variant(rule: JsonObject) -> str:
    """The fault's name, as the map has it."""
    return f"{rule['fault']}{' (committed)' * bool(rule.get('committed'))}"


def describe_schedule(schedule: Schedule) -> str:
    def one(rule: JsonObject) -> str:
        return variant(rule) + f" at {site_of(rule)}" * ("tool" in rule)

    return ", then ".join(map(one, schedule)) or "no fault"
