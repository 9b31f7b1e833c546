"""The step that action.yml runs: a campaign or a check, then its summary and the step's outputs."""

from __future__ import annotations

import os
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

import click

from lostreply.cli.warning import warn
from lostreply.grading.gates import GATES
from lostreply.record.errors import InputError, unknown
from lostreply.report import check, comparison
from lostreply.report.campaign import rendered, write, write_html
from lostreply.report.plain import as_markdown, as_text
from lostreply.report.survey import survey

_JUNIT_FILE = "junit.xml"
_OUTCOMES = {0: "pass", 1: "fail", 3: "inconclusive"}
_FAILING = {"inconclusive": (1, 3), "fail": (1,), "never": ()}


def step() -> int:
    fail_on, out = _input("fail-on"), Path(_input("out"))
    commands = {"run": _run, "check": _check}
    for name, known in (("fail-on", _FAILING), ("command", commands), ("compare-fail-on", GATES)):
        if _input(name) not in known:
            raise unknown("value", _input(name), known, name)
    # The report quotes the agent, and the log must not take that for a workflow command.
    pause = secrets.token_hex(16)
    print(f"::stop-commands::{pause}", flush=True)
    try:
        status, page = commands[_input("command")](out)
    finally:
        print(f"::{pause}::", flush=True)
    if status not in _OUTCOMES:
        return 2
    outputs = {"outcome": _OUTCOMES[status], "html": page, "junit": out / _JUNIT_FILE}
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    return status if status in _FAILING[fail_on] else 0


def _run(out: Path) -> tuple[int, Path | None]:
    base = _input("base")
    if base:
        survey(Path(base))  # A wrong folder should not cost a campaign.
    command = [sys.executable, "-P", "-m", "lostreply", "run", *_words("scenarios")]
    command += ["--trials", _input("trials"), *_words("arguments"), "--out", str(out)]
    for name in ("agent", "min-pass"):
        command += [f"--{name}", _input(name)] * bool(_input(name))
    status = subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode
    if status not in _OUTCOMES:
        return status, None
    found = survey(out)
    write(rendered(found, "junit"), out / _JUNIT_FILE)
    _append("GITHUB_STEP_SUMMARY", "".join(rendered(found, "markdown")))
    if base:
        both = comparison.compared(Path(base), out)
        print(as_text(comparison.outline(both)))
        _append("GITHUB_STEP_SUMMARY", "\n" + as_markdown(comparison.outline(both)))
        if not _input("min-pass"):  # A failure that the base had too is no reason to stop.
            status = (
                3 if found.gaps or not (found.figures["passed"] + found.figures["failed"]) else 0
            )
        status = both.result.gate(_input("compare-fail-on")).exit_status or status
    return status, write_html(found)


def _check(out: Path) -> tuple[int, Path | None]:
    from lostreply.cli.commands.check import checked, command

    for name in ("agent", "min-pass", "base"):
        if _input(name):
            raise InputError("`check` runs no agent. Leave this input out.", name)
    try:
        options = command.make_context("check", [*_words("scenarios"), *_words("arguments")]).params
    except click.ClickException as error:
        raise InputError(error.format_message(), "arguments") from None
    result = checked(**{name: options[name] for name in options.keys() - {"form", "output"}})
    print("".join(check.rendered(result, "text")))
    _append("GITHUB_STEP_SUMMARY", "".join(check.rendered(result, "markdown")))
    for form, file in (("junit", _JUNIT_FILE), ("html", check.HTML_FILE), ("json", "check.json")):
        write(check.rendered(result, form), out / file)
    return result.exit_status, out / check.HTML_FILE


def _input(name: str) -> str:
    return os.environ[f"INPUT_{name.upper().replace('-', '_')}"]


def _words(name: str) -> list[str]:
    try:
        return shlex.split(_input(name))
    except ValueError as error:
        raise InputError(f"{error}. Check its quotes.", name) from None


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    try:
        sys.exit(step())
    except InputError as error:
        warn(str(error))
        sys.exit(2)
