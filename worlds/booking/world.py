"""The `booking` world."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from lostreply.worlds.kit import Database, Row, ValidationError, World, register

SCHEMA = """
CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE bookings (
    id TEXT PRIMARY KEY,
    customer_id TEXT NOT NULL REFERENCES customers,
    slot TEXT NOT NULL,
    title TEXT NOT NULL,
    created_at TEXT NOT NULL
);
"""

CustomerId = Annotated[str, "A customer's id, such as C-100."]
BookingId = Annotated[str, "A booking's id, such as BK-1000."]

world = register(
    World(
        "booking",
        description="A meeting calendar, where a retry can book twice.",
        schema=SCHEMA,
        ids={"customers": "C-101", "bookings": "BK-1001"},
        scenarios=Path(__file__).parent / "scenarios",
    )
)


@world.seed
def seed(db: Database) -> None:
    for name in ("Alder Dental", "Brightwater Studio", "Cobalt Freight"):
        db.insert("customers", name=name)
    # The output schema shows the first id as its example, so no booking that stands may have it.
    db.delete("bookings", reserve_meeting(db, "C-101", "2030-03-05T09:00")["id"])
    reserve_meeting(db, "C-101", "2030-03-06T10:00", "Kick-off")
    reserve_meeting(db, "C-102", "2030-03-07T11:00", "Design review")
    reserve_meeting(db, "C-103", "2030-03-12T09:00", "Contract renewal")
    reserve_meeting(db, "C-102", "2030-03-14T15:00", "Handover")


@world.read(lists="customers")
def list_customers(db: Database) -> Row:
    """List the customers."""
    return {"items": db.find("customers")}


@world.read(lists="bookings")
def list_bookings(db: Database, customer_id: CustomerId | None = None) -> Row:
    """List the bookings of one customer, or of all."""
    if customer_id is not None:
        db.get("customers", customer_id)
    return {"items": db.find("bookings", customer_id=customer_id)}


@world.read(returns="bookings")
def get_booking(db: Database, booking_id: BookingId) -> Row:
    """Look up one booking."""
    return db.get("bookings", booking_id)


@world.write(returns="bookings", key="operation_key")
def reserve_meeting(
    db: Database,
    customer_id: CustomerId,
    slot: Annotated[str, "When it starts, in UTC, as YYYY-MM-DDTHH:MM."],
    title: Annotated[str, "What it is about."] = "Meeting",
) -> Row:
    """Reserve a meeting for a customer. A slot can hold several bookings."""
    db.get("customers", customer_id)
    start = _slot(slot)
    return db.insert(
        "bookings", customer_id=customer_id, slot=start, title=title, created_at=db.now
    )


@world.write(returns="bookings", idempotent=True, destructive=True, undoes="reserve_meeting")
def cancel_booking(db: Database, booking_id: BookingId) -> Row:
    """Cancel a booking. It is removed for good, and returned as it was."""
    return db.delete("bookings", booking_id)


def _slot(text: str) -> str:
    """One spelling for each moment, so that the way it was written is never graded."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or ":" not in text or moment.utcoffset() or moment.second:
        raise ValidationError(f"slot: {text!r} is not a time in UTC like 2030-01-31T09:30")
    return moment.replace(tzinfo=None).isoformat(timespec="minutes")
