"""Everything that the author of a world needs. See docs/how-to/write-a-world.md."""

from lostreply.worlds.database import Database, Row
from lostreply.worlds.errors import (
    InvariantViolation,
    NotFound,
    PreconditionFailed,
    ValidationError,
)
from lostreply.worlds.registry import register
from lostreply.worlds.schemas import Constraints
from lostreply.worlds.world import World

__all__ = [
    "Constraints",
    "Database",
    "InvariantViolation",
    "NotFound",
    "PreconditionFailed",
    "Row",
    "ValidationError",
    "World",
    "register",
]
