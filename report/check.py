"""The report of `check`, in each format."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from lostreply.record.jsonio import Json, JsonObject
from lostreply.report.blocks import Block, Heading, Item
from lostreply.report.check_results import ServerCheck, ToolResult
from lostreply.report.junit import Case, suite_of
from lostreply.report.plain import as_markdown, as_text
from lostreply.report.wording import Table, counted

HTML_FILE = "check.html"
_ROWS = 4
_REPEATS = {
    "same_state": "changes nothing",
    "duplicates": "takes effect again",
    "refused": "is refused",
    "untried": "untried",
}


def rendered(check: ServerCheck, form: str) -> Iterable[str]:
    if form == "json":
        return [json.dumps(check.to_json(), indent=2), "\n"]
    if form == "junit":
        return suite_of(f"lostreply check {check.server}", list(_cases(check)))
    facts = facts_yaml(check)
    if form == "html":
        from lostreply.report.templating import environment

        page = environment().get_template("check.html")
        parts = {"table": _table(check), "items": list(_items(check)), "facts": facts}
        results = {name: _result(check, name) for name in check.tools}
        return page.generate(
            live=None, check=check, headline=headline(check), results=results, **parts
        )
    blocks: list[Block] = [Heading(headline(check)), *check.notes, _table(check)]
    blocks += [item for _, item in _items(check)]
    text = (as_markdown if form == "markdown" else as_text)(blocks)
    if (
        facts and form == "markdown"
    ):  # No line of it begins with a backtick, so none ends the block.
        facts = f"```yaml\n{facts}```\n"
    return [text, f"\nObserved, for the scenario's backend:\n\n{facts}" * bool(facts)]


def headline(check: ServerCheck) -> str:
    repeats = Counter(each.repeat for each in check.tools.values())
    if check.exit_status == 3:
        return f"{check.server}: nothing could be tried."
    broken = counted(len(check.findings), "promise") if check.findings else "no promise"
    tried = len(check.tools) - repeats["untried"]
    unsafe = f", {repeats['duplicates']} not safe to repeat" * bool(repeats["duplicates"])
    return f"{check.server}: {broken} broken. {tried} of {len(check.tools)} tools tried{unsafe}."


def facts_yaml(check: ServerCheck) -> str:
    """JSON is YAML too, and in ASCII it leaves a hostile name nothing to act with."""
    lines = []
    for backend, tools in check.facts.items():
        if tools:
            lines.append("tools:" + f"  # of {_scalar(backend)}" * bool(backend))
        for name, facts in tools.items():
            listed = ", ".join(f"{fact}: {_scalar(value)}" for fact, value in facts.items())
            lines.append(f"  {_scalar(name)}: {{{listed}}}")
    return "".join(f"{line}\n" for line in lines)


def _scalar(value: Json) -> str:
    plain = isinstance(value, str) and re.fullmatch(
        r"(?ai)(?!true$|false$|null$)[a-z][\w-]*", value
    )
    return str(value) if plain else json.dumps(value)


def _table(check: ServerCheck) -> Table:
    rows = [
        [name, ", ".join(tool.promises) or "nothing", _REPEATS[tool.repeat], _trials(tool)]
        for name, tool in check.tools.items()
    ]
    return Table("Tools", ["Tool", "Promises", "A repeat", "Further trials"], rows)


def _result(check: ServerCheck, name: str) -> tuple[str, str, str]:
    """A tool's outcome for the filter, and the look and the words of its badge."""
    if any(each.tool == name for each in check.findings):
        return "fail", "fail", "broke a promise"
    if check.tools[name].repeat == "untried":
        return "inconclusive", "plain", "untried"
    if check.tools[name].repeat == "duplicates":
        return "pass", "caution", "not safe to repeat"
    return "pass", "pass", "broke no promise"


def _trials(tool: ToolResult) -> str:
    return ", ".join(f"{name} {said.partition(':')[0]}" for name, said in tool.trials.items())


def _items(check: ServerCheck) -> Iterator[tuple[str, Item]]:
    """Each with the outcome that it is shown as."""
    for each in check.findings:
        lines = [each.message, *_evidence(each.calls, each.rows), f"Fix: {each.fix}"]
        yield "fail", Item(f"{each.tool}: {each.kind}", lines)
    for name, tool in check.tools.items():
        if tool.fix:
            lines = [*_evidence(tool.calls, tool.rows), f"Fix: {tool.fix}"]
            yield "open", Item(f"{name} takes effect again, and promises nothing else", lines)
    remarks = [f"{name}: {line}" for name, tool in check.tools.items() for line in tool.notes]
    if remarks:
        yield "open", Item("Notes", remarks)
    if gaps := [f"{name}: {line}" for name, tool in check.tools.items() for line in _gaps(tool)]:
        yield "inconclusive", Item("Untried, and so not known to be safe", gaps)


def _gaps(tool: ToolResult) -> list[str]:
    trials = [f"{name} {said}" for name, said in tool.trials.items() if said.startswith("untried")]
    return [tool.reason] if tool.reason else trials


def _evidence(calls: list[JsonObject], rows: list[JsonObject]) -> Iterator[str]:
    for call in calls:
        yield f"Call {call['number']}: {_brief(call['arguments'])} -> {call['outcome']}"
    for row in rows[:_ROWS]:
        shown = {name: row["row"].get(name) for name in row["fields"]} or row["row"]
        yield f"Call {row['call']} {row['change']} in {row['collection']}: {_brief(shown)}"
    if len(rows) > _ROWS:
        yield f"And {counted(len(rows) - _ROWS, 'more row')}."


def _brief(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 240 else f"{text[:240]}..."


def _cases(check: ServerCheck) -> Iterator[Case]:
    for name, tool in check.tools.items():
        findings = [each for each in check.findings if each.tool == name]
        for each in findings:
            lines = [*_evidence(each.calls, each.rows), f"Fix: {each.fix}"]
            yield Case(check.server, f"{name}: {each.kind}", "failure", each.message, lines)
        if not findings and tool.repeat == "untried":
            yield Case(check.server, name, "skipped", tool.reason, [])
        elif not findings:
            lines = [f"A repeat {_REPEATS[tool.repeat]}.", tool.fix, *tool.notes, *_gaps(tool)]
            yield Case(check.server, name, "system-out", "", list(filter(None, lines)))
    if check.exit_status == 3:
        yield Case(check.server, "the check", "error", headline(check), check.notes)
