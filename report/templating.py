"""The Jinja environment. Whatever a template prints is escaped, and its hidden characters shown."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from lostreply.grading.advice import FINDINGS, MODES
from lostreply.grading.compare import WORDS
from lostreply.record.clock import now
from lostreply.record.hidden import visible
from lostreply.record.release import VERSION
from lostreply.report import causes, charts, exploration, values, wording
from lostreply.report.text_safety import code_spans
from lostreply.report.timeline import fault_meaning


@cache
def _asset(name: str) -> str:
    return files("lostreply.report").joinpath("templates", name).read_text(encoding="utf-8")


def _style() -> str:
    return _asset("base.css") + _asset("overview.css") + _asset("run.css") + _asset("live.css")


def _script(live: bool) -> str:
    return _asset("page.js") + _asset("live.js") * live


def policy(live: bool) -> str:
    """The Content Security Policy: our one style sheet, our one script, and nothing else."""

    def hashed(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    own = "'self'" if live else "'none'"
    return (
        f"default-src 'none'; style-src {hashed(_style())}; script-src {hashed(_script(live))}; "
        f"img-src data:; connect-src {own}; form-action {own}; base-uri 'none'"
    )


def _printed(value: Any) -> Any:
    if value is None:
        return ""
    return value if isinstance(value, Markup) else visible(str(value), keep_lines=True)


def _prose(text: object, limit: int = 600) -> Markup:
    """One of our sentences, with what it has in backticks as code."""
    parts = code_spans(visible(_clipped(text, limit), keep_lines=True))
    return Markup().join(
        Markup("{}<code>{}</code>{}").format(prose, code, mark) if code else prose
        for prose, code, mark in parts
    )


def _clipped(text: object, limit: int = 600) -> str:
    whole = str(text)
    return whole if len(whole) <= limit else f"{whole[:limit]}\u2026"


@cache
def environment() -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=_printed,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.globals.update(
        FINDINGS=FINDINGS,
        MODES=MODES,
        WORDS=WORDS,
        VERSION=VERSION,
        causes=causes,
        charts=charts,
        exploration=exploration,
        wording=wording,
        fault_meaning=fault_meaning,
        today=lambda: wording.date(now()),
        policy=policy,
        style=lambda: Markup(_style()),
        script=lambda live: Markup(_script(live)),
    )
    found.filters.update(
        clipped=_clipped,
        counted=wording.counted,
        json=values.as_json,
        lines=lambda data: values.shown(values.lines_of(data)),
        number="{:,}".format,
        percent=wording.percent,
        prose=_prose,
        spaced=lambda name: str(name).replace("_", " "),
        span=lambda share: f"{share * 100:.2f}%",
    )
    return found
