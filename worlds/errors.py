"""The ways in which a world refuses a call. A refused call changes nothing."""

from typing import ClassVar


class ToolError(Exception):
    """A refusal. It reaches the agent as an `isError` result with this kind and its text."""

    kind: ClassVar[str]


class ValidationError(ToolError):
    """The arguments are wrong whatever the state."""

    kind = "validation_error"


class NotFound(ToolError):
    """There is no such record."""

    kind = "not_found"


class PreconditionFailed(ToolError):
    """Something else has to happen first."""

    kind = "precondition_failed"


class InvariantViolation(ToolError):
    """The result would break a rule that always holds."""

    kind = "invariant_violation"
