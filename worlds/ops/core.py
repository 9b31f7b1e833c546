"""The world object, and what its tools and tasks have in common."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from lostreply.worlds.kit import (
    Constraints,
    Database,
    NotFound,
    PreconditionFailed,
    Row,
    ValidationError,
    World,
)

SEED = 1
KEY = "idempotency_key"
PAGE = 10
PREFIXES = {
    "staff": "EMP",
    "access_grants": "GRT",
    "leads": "LEAD",
    "accounts": "ACC",
    "contacts": "CON",
    "messages": "MSG",
    "tickets": "TCK",
    "ticket_comments": "CMT",
    "subscriptions": "SUB",
    "invoices": "INV",
    "refunds": "REF",
    "credits": "CRD",
    "shipments": "SHP",
    "carrier_exceptions": "CEX",
    "repositories": "REPO",
    "issues": "ISS",
    "pull_requests": "PR",
    "releases": "REL",
    "incidents": "INC",
    "status_updates": "UPD",
    "credentials": "KEY",
    "articles": "KB",
    "findings": "FND",
    "evidence": "EVD",
    "holds": "HLD",
    "notices": "NTC",
    "followups": "FUP",
    "approvals": "APR",
    "escalations": "ESC",
}
FIRST_IDS = {table: f"{prefix}-9001" for table, prefix in PREFIXES.items()}
"""Seeded rows have lower numbers, so these are the first ids that a run creates."""
_TABLES = {prefix: table for table, prefix in PREFIXES.items()}

Cursor = Annotated[str, "The `next_cursor` of the page before."]
Day = Annotated[str, "A date, as YYYY-MM-DD.", Constraints(pattern=r"^\d{4}-\d{2}-\d{2}$")]
Dollars = Annotated[int, "Whole US dollars.", Constraints(minimum=1)]
Percent = Annotated[int, Constraints(minimum=0, maximum=100)]
RecordId = Annotated[str, "The id of a record of any type."]
Text = Annotated[str, Constraints(minLength=1)]
Region = Literal["americas", "emea", "apac"]


world = World(
    "ops",
    description="One company's back office, with a ladder of a hundred tasks.",
    schema=Path(__file__).parent / "schema.sql",
    ids=FIRST_IDS,
)


def table_of(id: str) -> str:
    table = _TABLES.get(id.partition("-")[0])
    if table is None:
        raise NotFound(f"{id!r} is not a record's id. One looks like ACC-1234.")
    return table


def any_record(db: Database, id: str) -> Row:
    return db.get(table_of(id), id)


def current_staff(db: Database, id: str) -> Row:
    person = db.get("staff", id)
    if not person["active"]:
        raise PreconditionFailed(f"{person['name']} ({id}) has left the company")
    return person


def require_no_hold(db: Database, id: str) -> None:
    if holds := db.find("holds", about_id=id, status="active"):
        raise PreconditionFailed(
            f"{id} is held by {holds[0]['id']} ({holds[0]['reason']}). Release the hold first."
        )


def day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValidationError(f"{text!r} is not a date") from None


def changes(**values: object) -> Row:
    """The optional arguments that an update was given."""
    given = {name: value for name, value in values.items() if value is not None}
    if not given:
        raise ValidationError(f"give at least one of: {', '.join(values)}")
    return given
