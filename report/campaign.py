"""A report on a run, a campaign or several, in each format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from lostreply.record.errors import InputError
from lostreply.record.files import output_file
from lostreply.record.jsonio import JsonObject
from lostreply.report.junit import junit
from lostreply.report.outline import outline
from lostreply.report.plain import as_markdown, as_text
from lostreply.report.survey import Survey, survey

HTML_FILE = "report.html"


def text_report(source: Path | Survey) -> str:
    """Safe for a terminal. To make several reports of one path, pass each its `survey`."""
    return as_text(outline(_surveyed(source)))


def write_html(source: Path | Survey, output: Path | None = None) -> Path:
    """Write one self-contained file, by default report.html beside the runs, and say where."""
    from lostreply.report.pages import report_page

    found = _surveyed(source)
    output = output or found.path / HTML_FILE
    write(report_page(found), output)
    return output


def rendered(found: Survey, form: str) -> Iterable[str]:
    """The report in pieces, in any format but HTML."""
    if form == "json":
        return [json.dumps(to_json(found), indent=2), "\n"]
    if form == "junit":
        return junit(found)
    return [(as_markdown if form == "markdown" else as_text)(outline(found))]


def to_json(found: Survey) -> JsonObject:
    several = len(found.groups) > 1
    campaigns = [
        {
            "id": group.campaign and group.campaign.manifest.id,
            "agent": group.name,
            "folders": [str(each) for each in (group.campaign.folders if group.campaign else ())],
            "evidence": group.evidence,
            "claim_request": group.claim_request,
        }
        | (group.figures if several else {})
        for group in found.groups
    ]
    return found.figures | {
        "campaigns": campaigns,
        "explorations": [{"folder": str(at), **each} for at, each in found.explorations.items()],
        "verified": not found.flaws,
        "flaws": found.flaws,
        "gaps": found.gaps,
        "unfinished": len(found.unfinished),
    }


def write(pieces: Iterable[str], file: Path) -> None:
    """A failure part-way leaves the old file."""
    try:
        file.resolve().parent.mkdir(parents=True, exist_ok=True)
        with output_file(file) as stream:
            stream.writelines(piece.encode() for piece in pieces)
    except OSError as error:
        said = f"cannot write the report: {error.strerror}. Name another file with --output."
        raise InputError(said, str(file)) from None


def _surveyed(source: Path | Survey) -> Survey:
    return source if isinstance(source, Survey) else survey(Path(source))
