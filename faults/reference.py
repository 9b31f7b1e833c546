"""Help and documentation, taken from the faults themselves.

`make reference` brings docs/reference/faults.md up to date.
"""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from lostreply.faults import bundled
from lostreply.faults.base import Fault
from lostreply.faults.payloads import TEMPLATES
from lostreply.faults.presets import PRESETS
from lostreply.faults.registry import FAULTS
from lostreply.faults.settings import TRIGGERS, Setting, settings_of
from lostreply.faults.shapes import Failure
from lostreply.faults.values import DURATION, written
from lostreply.record.jsonio import JsonObject, dumps

_SECTION = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def paragraphs(fault: type[Fault]) -> list[str]:
    """The fault's help. The first paragraph sums it up."""
    text = inspect.cleandoc(fault.__doc__ or "")
    if text.startswith(f"{fault.__name__}("):  # What `dataclass` writes where there was none.
        text = ""
    return [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]


def updated(page: str, sections: Mapping[str, Callable[[], str]] | None = None) -> str:
    """The page, with each of its generated sections written afresh. By default, the faults'."""
    writers = sections or _SECTIONS
    return _SECTION.sub(lambda match: f"{match[1]}{writers[match[2]]()}\n{match[3]}", page)


def update_file(file: Path, sections: Mapping[str, Callable[[], str]]) -> None:
    page = updated(file.read_text(encoding="utf-8"), sections)
    file.write_text(page, encoding="utf-8", newline="\n")


def table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (head, *rows)]
    top, *body = (f"| {line} |" for line in lines)
    return "\n".join([top, "|---" * len(head) + "|", *body])


def _default(setting: Setting) -> str:
    if setting.default is None:
        return "required" if setting.required else ""
    value = written(setting.default)
    text = value if isinstance(value, str) else dumps(value).decode()
    return f"`{text}{'s' * (setting.kind is DURATION)}`"


def _bundled() -> list[type[Fault]]:
    return [each for each in FAULTS.all().values() if each.__module__.startswith(bundled.__name__)]


def _overview() -> str:
    rows = (
        (f"[`{each.name}`](#{each.name})", each.suits, paragraphs(each)[0]) for each in _bundled()
    )
    return table(("Fault", "Suits", "What happens"), rows)


def _entry(fault: type[Fault]) -> str:
    shared = [each.key for each in settings_of(Failure)] if issubclass(fault, Failure) else []
    own = [each for each in settings_of(fault) if each.key not in shared]
    parts = [f"### {fault.name}", *paragraphs(fault)]
    if shared:
        keys = " and ".join(f"`{key}`" for key in shared)
        parts.append(f"It takes [{keys}](#shapes).")
    if own:
        rows = ((f"`{each.key}`", each.kind.label, _default(each), each.help) for each in own)
        parts.append(table(("Setting", "Value", "Default", "Meaning"), rows))
    return "\n\n".join(parts)


def _spec(rule: JsonObject) -> str:
    settings = (f"{key}={value}" for key, value in rule.items() if key != "fault")
    return f"`{','.join([rule['fault'], *settings])}`"


_SECTIONS: dict[str, Callable[[], str]] = {
    "overview": _overview,
    "triggers": lambda: table(("Key", "Meaning"), ((f"`{t.key}`", t.help) for t in TRIGGERS)),
    "faults": lambda: "\n\n".join(map(_entry, _bundled())),
    "templates": lambda: table(
        ("Template", "The payload"),
        ((f"`{name}`", each.summary) for name, each in TEMPLATES.items()),
    ),
    "presets": lambda: table(
        ("Preset", "What happens", "Rules"),
        (
            (f"`{name}`", each.summary, " ".join(map(_spec, each.rules)))
            for name, each in PRESETS.items()
        ),
    ),
}

if __name__ == "__main__":
    update_file(Path(sys.argv[1]), _SECTIONS)
