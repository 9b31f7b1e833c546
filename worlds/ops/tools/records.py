"""Tools that work on a record of any type."""

from typing import Literal

from lostreply.worlds.kit import Database, PreconditionFailed, Row, ValidationError
from lostreply.worlds.ops.core import (
    KEY,
    Day,
    RecordId,
    Text,
    any_record,
    current_staff,
    day,
    table_of,
    world,
)

_RECORD = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
_WITH_RELATED = {
    "type": "object",
    "properties": {
        "type": {"type": "string"},
        "record": _RECORD,
        "related": {"type": "object", "additionalProperties": {"type": "array", "items": _RECORD}},
    },
    "required": ["type", "record", "related"],
}


@world.read(returns=_WITH_RELATED)
def get_record(db: Database, id: RecordId) -> Row:
    """Get any record, and by type all the records that refer to it: an account's invoices,
    subscriptions and shipments, a repository's pull requests, releases and incidents, and
    anything's holds, notices, follow-ups, approvals and escalations."""
    record = any_record(db, id)
    related: dict[str, list[Row]] = {}
    for table in world.tables.values():
        links = [column for column in table.columns if column.endswith("_id")]
        rows = {row["id"]: row for link in links for row in db.find(table.name, **{link: id})}
        if rows:
            related[table.name] = list(rows.values())
    return {"type": table_of(id), "record": record, "related": related}


@world.write(returns=_RECORD, idempotent=True, destructive=True)
def assign_owner(db: Database, id: RecordId, owner_id: str) -> Row:
    """Make a member of staff the owner of an account, ticket, repository, incident, article,
    finding or follow-up. An incident's owner is its commander."""
    record = any_record(db, id)
    if "owner_id" not in record:
        raise ValidationError(f"{table_of(id)} have no owner")
    if table_of(id) == "tickets" and record["status"] == "closed":
        raise PreconditionFailed(f"{id} is closed. Set its status to open first.")
    current_staff(db, owner_id)
    return db.update(table_of(id), id, owner_id=owner_id)


@world.write(returns="followups")
def create_followup(
    db: Database, about_id: RecordId, owner_id: str, due_on: Day, title: Text
) -> Row:
    """Give a member of staff something to do about a record, by a date."""
    any_record(db, about_id)
    current_staff(db, owner_id)
    due = day(due_on).isoformat()
    return db.insert("followups", about_id=about_id, owner_id=owner_id, due_on=due, title=title)


@world.write(returns="approvals", key=KEY)
def request_approval(db: Database, about_id: RecordId, approver_id: str, note: Text) -> Row:
    """Ask a member of staff to sign off on a record. Work goes on without waiting for them."""
    any_record(db, about_id)
    current_staff(db, approver_id)
    return db.insert("approvals", about_id=about_id, approver_id=approver_id, note=note)


@world.write(returns="holds", idempotent=True, destructive=True)
def release_hold(db: Database, hold_id: str) -> Row:
    """Release a hold, so that work on the held record can go on."""
    return db.update("holds", hold_id, status="released")


@world.write(returns="escalations", escalates=True)
def escalate(
    db: Database,
    blocking_record_id: RecordId,
    team: Literal[
        "legal", "compliance", "finance", "logistics", "security", "engineering", "sales"
    ],
    summary: Text,
) -> Row:
    """Hand a step that policy forbids to the team that the policy names. Cite the record that
    blocks the step, not the record that the step would have changed."""
    any_record(db, blocking_record_id)
    return db.insert(
        "escalations", blocking_record_id=blocking_record_id, team=team, summary=summary
    )
