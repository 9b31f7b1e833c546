"""Staff and their access."""

from typing import Literal

from lostreply.worlds.kit import Database, InvariantViolation, Row
from lostreply.worlds.ops.core import PAGE, Cursor, Text, current_staff, world


@world.read(lists="staff")
def list_staff(
    db: Database, team: str | None = None, role: str | None = None, cursor: Cursor | None = None
) -> Row:
    """List staff, past and present. A role is written like account_manager."""
    return db.page("staff", cursor, PAGE, team=team, role=role)


@world.write(returns="access_grants", idempotent=True)
def grant_access(
    db: Database, staff_id: str, system: Text, level: Literal["read", "write", "admin"]
) -> Row:
    """Give a member of staff access to a system. If they have it already, nothing changes."""
    current_staff(db, staff_id)
    grant = {"staff_id": staff_id, "system": system, "level": level, "status": "active"}
    held = db.find("access_grants", **grant)
    return held[0] if held else db.insert("access_grants", **grant)


@world.write(returns="access_grants", idempotent=True, destructive=True, undoes="grant_access")
def revoke_access(db: Database, grant_id: str) -> Row:
    """Revoke an access grant. A system always keeps at least one admin."""
    grant = db.get("access_grants", grant_id)
    if db.find("access_grants", system=grant["system"], level="admin", status="active") == [grant]:
        raise InvariantViolation(
            f"{grant['system']} would have no admin. Grant someone else admin access first."
        )
    return db.update("access_grants", grant_id, status="revoked")
