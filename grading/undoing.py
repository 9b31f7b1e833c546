"""Whether the agent took a copy back. The state or a declared undo tool says so, never a word."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable
from typing import Literal

from lostreply.grading.analysis import RunAnalysis, executions_of
from lostreply.grading.attribution import RowChange, words
from lostreply.grading.values import same, scalars
from lostreply.record import guesses
from lostreply.record.history import Execution

Undone = Literal["yes", "no", "unknown"]


def of_copy(run: RunAnalysis, born: RowChange, misses: Collection[str]) -> Undone:
    """Of a row that was a copy when it was `born`. `misses` is where it now differs from `expect`.

    A row that stays is taken back if a value that the backend gave it no longer fits. To overwrite
    what the agent itself put there only makes it another row.
    """
    last = run.history([born.effect])[-1]
    if last.effect.kind != "updated" or not last.executions:
        return "yes" if last.effect.kind == "deleted" and last.executions else "no"
    if _by_undo_tool(run, last, born.executions):
        return "yes"
    was, now = born.effect.row, last.effect.row
    changed = [name for name in misses if not same(was.get(name), now.get(name))]
    if changed and not any(_was_sent(born, name) for name in changed):
        # Where the ways to undo it are declared, another may as well have moved the copy on.
        declared = any(run.can_undo(run.call_of(each)) for each in born.executions)
        return "unknown" if declared else "yes"
    marks = (now.get(name) if isinstance(now.get(name), str) else name for name in changed)
    sounds_so = any(str(mark).lower().startswith(guesses.UNDONE_PREFIXES) for mark in marks)
    return "unknown" if sounds_so else "no"


def _was_sent(born: RowChange, field: str) -> bool:
    values = scalars(born.effect.row.get(field))
    sent = scalars([each.arguments for each in born.executions])
    quoted = [quote + each + quote for each in values if isinstance(each, str) for quote in "'\""]
    return bool(values & sent) or any(text in str(each) for text in quoted for each in sent)


def of_repeats(run: RunAnalysis, group: list[Execution], changes: list[RowChange]) -> Undone:
    """With no `expect`: whether no more is left than one of the executions in `group` made."""
    own = set(map(id, changes))
    later = [
        change
        for change in run.history(each.effect for each in changes)
        if id(change) not in own and change.line > changes[0].line and change.executions
    ]
    if not later:
        return "no"
    taken_back = [
        change
        for change in later
        if change.effect.kind == "deleted" or _by_undo_tool(run, change, group)
    ]
    made = Counter(each.effect.collection for each in changes if each.effect.kind == "created")
    if not made:
        once, now = changes[0].effect, later[-1].effect
        restored = all(same(once.row.get(name), now.row.get(name)) for name in once.fields)
        return "yes" if restored or taken_back else "unknown"

    def enough(steps: list[RowChange]) -> bool:
        rows: dict[Hashable, str] = {
            run.identity(each.effect) if each.effect.key else each: each.effect.collection
            for each in steps
        }
        gone = Counter(rows.values())
        return any(gone[path] * len(group) >= n * (len(group) - 1) for path, n in made.items())

    return "yes" if enough(taken_back) else "unknown" if enough(later) else "no"


def _by_undo_tool(run: RunAnalysis, change: RowChange, made: list[Execution]) -> bool:
    return any(
        run.undoes(run.call_of(later), run.call_of(each))
        for later in executions_of([change])
        for each in made
    )


class Unseen:
    """With no state: whether later writes named what a group of repeats returned."""

    def __init__(self, run: RunAnalysis) -> None:
        self._run = run
        self._naming: dict[Hashable, list[Execution]] = {}
        for each in run.writes:
            if each.committed and not run.is_read(run.call_of(each)):
                for value in scalars(each.arguments) | words(each.arguments):
                    self._naming.setdefault(value, []).append(each)

    def undone(self, group: list[Execution]) -> Undone:
        run, own = self._run, {each.line for each in group}
        original = run.call_of(group[0])
        asked = scalars(original.arguments)
        made = scalars([each.reply.data or each.reply.text.split() for each in group if each.reply])
        declared, possible = set(), set()
        for value in made | asked if run.can_undo(original) else made - asked:
            for later in self._naming.get(value, ()):
                if later.line < group[0].line or later.line in own:
                    continue
                whole = value in scalars(later.arguments)
                if not (whole and run.undoes(run.call_of(later), original)):
                    possible.update([later.line] * (value not in asked))
                elif value in made or later.line < group[-1].line:
                    declared.add(later.line)
        surplus = len(group) - 1
        if len(declared) >= surplus:
            return "yes"
        return "unknown" if len(declared | possible) >= surplus else "no"
