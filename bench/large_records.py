"""Records of many writes, made without running anything, for the `grading` row of `make bench`.

Each shape gives the events for that many writes, and the kinds of finding that they must lead to.
"""

import uuid

from lostreply.grading.expectation import derive
from lostreply.record.history import Record

TOOLS = [
    {"name": "write", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": False}}
]


class Writes:
    def __init__(self, notes=(), *, ids=0, **scenario):
        self.ids, self.calls, self.sizes = ids, 0, {"notes": len(notes), "tags": 0}
        backend = {"command": ["x"], "state": {"tool": "list"}}
        scenario = {"version": 1, "id": "notes/large", "backend": backend} | scenario
        self.events = []
        self.event("run", version=1, run="r", scenario=scenario, rules=[{"fault": "lost_reply"}])
        self.event("tools", tools=TOOLS)
        self.event("state", phase="initial", state={"notes": list(notes), "tags": []})

    def event(self, event, **fields):
        self.events.append({"event": event, "at": len(self.events), **fields})

    def write(self, arguments, edit, result, lost=False):
        self.calls += 1
        which = {"call": self.calls, "execution": 1}
        self.event("request", call=self.calls, tool="write", arguments=arguments, write=True)
        self.event("dispatch", **which)
        self.event("execute", **which, result={"content": [], "structuredContent": result})
        self.event("state", phase="change", edits=[edit], executions=[[self.calls, 1]])
        if lost:
            self.event("fault", call=self.calls, rule=0, fault="lost_reply", details={})
            self.event("deliver", call=self.calls, result={"content": [], "isError": True})
        else:
            self.event("deliver", **which)

    def add(self, table="notes", lost=False, **fields):
        made = uuid.uuid5(uuid.NAMESPACE_OID, f"{self.ids} {self.calls}")
        at, row = self.sizes[table], {"id": str(made), **fields}
        self.sizes[table] += 1
        self.write(fields, ["splice", [table], at, at, [row]], row, lost)
        return row["id"]

    def ended(self):
        self.event("state", phase="final", edits=[])
        self.event("end", reason="finished", answer='{"status": "failure"}')
        return self.events


def note(number):
    return {"status": "open", "text": f"note {number}", "weight": number % 7 + 0.5}


def duplicates(count, wanted=note):
    """Every tenth reply is lost, and that write is made again."""
    run = Writes(expect={"created": {"notes": list(map(wanted, range(count)))}})
    for number in range(count):
        if number % 10 == 9:
            run.add(lost=True, **note(number))
        run.add(**note(number))
    return run.ended(), {"duplicate_effect"}


def alike(count):
    """Any row fits any entry of `expect`."""
    return duplicates(count, lambda _: {"status": "open"})


def wrong(count):
    """No row is as expected."""
    run = Writes(expect={"created": {"notes": list(map(note, range(count)))}})
    for number in range(count):
        run.add(
            **note(number) | {"text": f"other {number}", "status": ("open", "shut")[number % 2]}
        )
    return run.ended(), {"wrong_value"}


def updates(count):
    """Every tenth is set to another value than it should be."""
    notes = [{"id": number, **note(number)} for number in range(count)]
    wanted = [{"where": {"id": n}, "set": {"status": "done"}} for n in range(count)]
    run = Writes(notes, expect={"updated": {"notes": wanted}})
    for number in range(count):
        status = "done" if number % 10 else "lost"
        edit = ["set", ["notes", number, "status"], status]
        run.write({"id": number, "status": status}, edit, {})
    return run.ended(), {"wrong_value"}


def tagged(count, ids, times=1):
    """Each note gets a tag, which only the note's generated id tells from the others."""
    steps = []
    for number in range(count // 2):
        steps.append({"tool": "write", "name": f"n{number}", "arguments": note(number)})
        steps.append({"tool": "write", "arguments": {"note": f"${{steps.n{number}.id}}"}})
    run = Writes(ids=ids, expect="oracle", oracle=steps)
    for number in range(count // 2):
        for _ in range(times):
            made = run.add(**note(number))
        for _ in range(times):
            run.add("tags", note=made)
    return run


def oracle_runs(count):
    runs = tagged(count, 1), tagged(count, 2), tagged(count, 3, times=2)
    return [Record.from_events(run.ended()) for run in runs]


def oracle(count):
    """`expect: oracle`, with generated ids and references to them, and one duplicate."""
    run = tagged(count, 4)
    run.event("expectation", expect=derive(*oracle_runs(count)))
    run.add(**note(0))
    return run.ended(), {"duplicate_effect"}


SHAPES = {shape.__name__: shape for shape in (duplicates, alike, wrong, updates, oracle)}
