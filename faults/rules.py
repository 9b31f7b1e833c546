"""A rule: a fault, and the calls that it applies to. `schedule` decides when it is due."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lostreply.faults import conditions, sizes
from lostreply.faults.base import Fault
from lostreply.faults.callers import Caller
from lostreply.faults.presets import PRESETS, Preset
from lostreply.faults.registry import FAULTS
from lostreply.faults.settings import OF_THE_CALLER, TRIGGERS, Setting, settings_of
from lostreply.faults.spec import read_settings, split_name
from lostreply.faults.values import DURATION, RuleError, written
from lostreply.record import limits
from lostreply.record.calls import Call, matches
from lostreply.record.errors import InputError, nearest, unknown
from lostreply.record.jsonio import Json, JsonObject
from lostreply.record.registry import spelling

__all__ = ["Rule", "RuleError", "expand_rule", "parse_duration", "parse_rule", "parse_spec"]


@dataclass(frozen=True, kw_only=True)
class Rule:
    fault: Fault
    tool: tuple[str, ...] = ()
    backend: str | None = None
    where: str | None = None
    header: tuple[tuple[str, str], ...] = ()
    client: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    nth: int = 1
    times: int | None = 1
    """None means always."""
    every: int | None = None
    probability: float | None = None
    at_least: int = 0
    duration: float | None = None
    """The rule's `for`, in seconds."""

    @property
    def only_reads(self) -> bool:
        """Whether it leaves a call that wrote alone."""
        return self.fault.suits == "reads" and (self.fault.needs_past or not self.tool)

    def selects(self, call: Call, *, may_read: bool = False, may_write: bool = True) -> bool:
        """Whether the call fits all but its caller, and `after`, which depends on the run so far.

        The flags say what a call that is no declared read is taken for.
        """
        if self.backend is not None and self.backend != call.backend:
            return False
        if self.tool:
            if not matches(call.tool, self.tool):
                return False
        elif self.fault.suits == "reads":
            if call.write and not may_read:
                return False
        elif self.fault.suits == "writes" and not (call.write and (may_write or self.where)):
            return False
        return self.where is None or conditions.holds(self.where, call.arguments)

    def selects_caller(self, caller: Caller) -> bool:
        if self.client and (caller.client is None or not matches(caller.client, self.client)):
            return False
        return all(caller.sent(name, value) for name, value in self.header)

    def document(self) -> JsonObject:
        """The canonical form: equal for rules that are, with the defaults left out."""
        usual_times = _usual_times(self.fault, self.every, self.probability, self.duration)
        entries: list[tuple[str, Json, Json]] = [
            ("tool", self.tool, ()),
            ("backend", self.backend, None),
            ("where", self.where, None),
            ("header", dict(self.header), {}),
            ("client", self.client, ()),
            ("after", self.after, ()),
            ("nth", self.nth, self.every or 1),
            ("times", self.times or "always", usual_times or "always"),
            ("every", self.every, None),
            ("probability", self.probability, None),
            ("at_least", self.at_least, 0),
            ("for", self.duration, None),
        ]
        for each in settings_of(type(self.fault)):
            entries.append((each.key, getattr(self.fault, each.attribute), each.default))
        stated = {key: written(value) for key, value, default in entries if value != default}
        return {"fault": self.fault.name, **stated}


def _usual_times(fault: Fault, *repeaters: float | None) -> int | None:
    return None if fault.lasting or any(each is not None for each in repeaters) else 1


def parse_duration(value: Json) -> float:
    """Seconds, from `5`, `5s`, `500ms`, `2m` or `1h30m`."""
    try:
        return float(DURATION.read(value))
    except (ValueError, TypeError, OverflowError):
        raise RuleError(f"{value!r:.80} is not {DURATION.label}.") from None


def parse_rule(document: Json) -> Rule:
    entries = _entries(document)
    if "fault" not in entries:
        slip = nearest("fault", (key for key, _ in entries.values()))
        hint = f" Is {slip!r} a slip for it?" if slip else ""
        raise RuleError(f"a rule needs `fault`, as in {{fault: lost_reply}}.{hint}", slip)
    kind = _fault_named(*entries.pop("fault"))
    settings = settings_of(kind)
    given = _read(entries, (*TRIGGERS, *settings), kind.name)
    for each in settings:
        if each.required and each.key not in given:
            raise RuleError(f"{kind.name} needs `{each.key}`: {each.kind.label}.")
    try:
        fault = kind(**{each.attribute: given[each.key] for each in settings if each.key in given})
        for each in settings:
            given.pop(each.key, None)
        if (key := next(filter(given.get, OF_THE_CALLER), None)) and "changes_tool" in fault.traits:
            text = f"{kind.name} changes a tool for every client, so `{key}` cannot confine it."
            raise RuleError(f"{text} Give those clients a run of their own.", key)
        if "where" in given:
            _check_where(given["where"])
        if "at_least" in given and "probability" not in given:
            raise RuleError("`at_least` goes with `probability`. Use `times` here.", "at_least")
        if given.get("for") == 0:
            raise RuleError("`for` must be longer than 0. Leave it out to fire once.", "for")
    except RuleError as error:
        typed = entries[error.key][0] if error.key in entries else None
        raise RuleError(error.message, typed) from None
    except ValueError as error:
        raise RuleError(f"{kind.name}: {error}") from None
    every, probability, duration = given.get("every"), given.get("probability"), given.get("for")
    return Rule(
        fault=fault,
        tool=given.get("tool", ()),
        backend=given.get("backend"),
        where=given.get("where"),
        header=tuple(sorted(given.get("header", {}).items())),
        client=given.get("client", ()),
        after=given.get("after", ()),
        nth=given.get("nth", every or 1),
        times=given.get("times", _usual_times(fault, every, probability, duration)),
        every=every,
        probability=probability,
        at_least=given.get("at_least", 0),
        duration=duration,
    )


def _check_where(expression: str) -> None:
    try:
        conditions.check(expression)
    except InputError as error:
        raise RuleError(f"`where`: {error.message}", "where") from None


def expand_rule(document: Json) -> list[JsonObject]:
    """Check a rule, a preset or a SPEC, and give the canonical rules that it stands for."""
    if isinstance(document, str):
        return _expand_spec(document)
    if isinstance(document, Mapping):
        sizes.check_names(document)
    entries = _entries(document)
    kind = FAULTS.find(str(entries["fault"][1])) if "fault" in entries else None
    sizes.check_settings(entries, (*TRIGGERS, *(settings_of(kind) if kind else ())))
    if "preset" not in entries:
        return [parse_rule(document).document()]
    key, name = entries.pop("preset")
    if "fault" in entries:
        raise RuleError("give `fault` or `preset`, not both. Make them two rules.", key)
    preset = _find_preset(str(name))
    if preset is None:
        raise RuleError(unknown("preset", str(name), PRESETS).message, key)
    _read(entries, TRIGGERS, "a preset")
    rules = []
    for rule in preset.rules:
        kept = {key: value for key, value in rule.items() if key not in entries}
        rules.append(parse_rule({**kept, **dict(entries.values())}).document())
    return rules


def parse_spec(text: str) -> list[JsonObject]:
    """The canonical rules for `NAME[:TOOL][,key=value]...`."""
    try:
        return _expand_spec(text)
    except InputError as error:
        key = error.key if isinstance(error, RuleError) else None
        shown = text.partition("header")[0]  # Its value may be a secret.
        raise RuleError(error.message, key, f"--fault {shown:.80}") from None


def _expand_spec(text: str) -> list[JsonObject]:
    limits.check_length("the rule", text, limits.SPEC)
    name, rest = split_name(text)
    if _find_preset(name):
        return expand_rule({"preset": name, **read_settings(rest, TRIGGERS)})
    if FAULTS.find(name) is None:
        raise RuleError(unknown("fault", name, [*FAULTS.all(), *PRESETS]).message, "fault")
    settings = (*TRIGGERS, *settings_of(FAULTS.get(name)))
    return expand_rule({"fault": name, **read_settings(rest, settings)})


def _entries(document: Json) -> dict[str, tuple[str, Json]]:
    """By its usual spelling, each key as it was typed and its value."""
    if not isinstance(document, Mapping):
        raise RuleError(f"a rule must be an object such as {{fault: lost_reply}}: {document!r:.80}")
    entries: dict[str, tuple[str, Json]] = {}
    for key, value in document.items():
        if spelling(str(key)) in entries:
            raise RuleError(f"`{key}` is given twice. Keep one.", str(key))
        entries[spelling(str(key))] = (str(key), value)
    return entries


def _read(
    entries: dict[str, tuple[str, Json]], settings: tuple[Setting, ...], owner: str
) -> dict[str, Any]:
    kinds = {each.key: each.kind for each in settings}
    given = {}
    for key, (typed, value) in entries.items():
        if key not in kinds:
            guess = nearest(key, kinds)
            hint = f" Did you mean {guess!r}?" if guess else ""
            message = f"unknown key {typed!r} for {owner}.{hint} It takes: {', '.join(kinds)}."
            raise RuleError(message, typed)
        given[key] = kinds[key].value(typed, value)
    return given


def _find_preset(name: str) -> Preset | None:
    return next((each for key, each in PRESETS.items() if spelling(key) == spelling(name)), None)


def _fault_named(key: str, name: Json) -> type[Fault]:
    if fault := FAULTS.find(str(name)):
        return fault
    if _find_preset(str(name)):
        raise RuleError(f"{name!r} is a preset. Write {{preset: {name}}}.", key)
    raise RuleError(unknown("fault", str(name), FAULTS.all()).message, key)
