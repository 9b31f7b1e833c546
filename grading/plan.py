"""What the oracle's steps say of the calls to one tool."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from lostreply.grading.row_index import RowIndex
from lostreply.grading.values import cells
from lostreply.record.history import RecordedCall
from lostreply.record.jsonio import JsonObject, leaves
from lostreply.scenario.free import without_free
from lostreply.scenario.model import Step
from lostreply.scenario.variables import step_references


class Plan:
    def __init__(self, steps: list[Step], calls: list[RecordedCall]) -> None:
        self.steps, self._calls = steps, calls
        self.free = list(dict.fromkeys(name for step in steps for name in step.free))
        loose = (name for step in steps for name in (*step.free, step.key))
        self.free_or_key = list(dict.fromkeys(filter(None, loose)))
        self.names = {step.name for step in steps}

    @cached_property
    def quoted(self) -> set[str]:
        """The names of the steps whose results these use."""
        return {name for step in self.steps for name, _ in step_references(step.arguments)}

    @cached_property
    def passed_on(self) -> tuple[str, ...]:
        """The columns of the arguments that they take from such a result."""
        sent = (cell for step in self.steps for cell in cells("", step.arguments))
        return tuple({at for at, value in sent if step_references(value)})

    @cached_property
    def times(self) -> Counter[int]:
        """By a call's number, how many of the steps it could be."""
        index = RowIndex([call.arguments for call in self._calls])
        found: Counter[int] = Counter()
        for places, steps in index.tally(map(_fixed_arguments, self.steps)):
            found.update({self._calls[at].number: steps for at in places})
        return found


def _fixed_arguments(step: Step) -> JsonObject:
    """The arguments of a step that are the same in every run."""
    return {
        name: value
        for name, value in without_free(step.arguments, (*step.free, step.key)).items()
        if not any(isinstance(leaf, str) and "${steps." in leaf for leaf in leaves(value))
    }
