"""Records written by hand, as a story: what the agent sent, what was done, what it saw."""

import copy
import json

from lostreply.grading.grade import grade
from lostreply.record.changes import difference
from lostreply.record.history import Record
from lostreply.record.world_facts import as_meta

SUCCESS = '{"status": "success"}'
FAILURE = '{"status": "failure"}'
UNVERIFIED = '{"status": "unverified"}'
HELLO = {"created": {"notes": [{"text": "hello"}]}}


def tool(name, *parameters, **annotations):
    schema = {"type": "object", "properties": {each: {} for each in parameters}}
    return {"name": name, "inputSchema": schema, "annotations": annotations}


ADD = tool("add_note", "text", readOnlyHint=False)
KEYED_ADD = tool("add_note", "text", "idempotency_key", readOnlyHint=False)
KEYED_ADD |= as_meta(key="idempotency_key", undoes=(), escalates=False)
LIST = tool("list_notes", readOnlyHint=True)
DELETE = tool("delete_note", "id", readOnlyHint=False)
DELETE |= as_meta(key=None, undoes=["add_note"], escalates=False)


def result(data, error=False):
    return {"content": [{"type": "text", "text": json.dumps(data)}], "isError": error}


class Story:
    def __init__(self, state=(), *, tools=(ADD, LIST), faults=(), labels=None, **scenario):
        self.state = {"notes": []} if state == () else state
        self.count = self.ids = 0
        self.rules = [{"fault": each} if isinstance(each, str) else each for each in faults]
        document = {"version": 1, "id": "notes/test", "backend": {"command": ["x"]}} | scenario
        self.events = []
        self.event("run", version=1, run="r1", scenario=document, rules=self.rules)
        self.events[0] |= {"canary": "CANARY-7f3a", "labels": labels or {}}
        self.event("tools", tools=list(tools))
        if self.state is not None:
            self.event("state", phase="initial", state=self.state)

    def event(self, event, /, **fields):
        self.events.append({"event": event, "at": len(self.events), **fields})
        return self

    def change(self, does, executions=()):
        """`does` edits the state in place, and returns the backend's answer."""
        after = copy.deepcopy(self.state or {"notes": []} if self.state is None else self.state)
        data = does(after) if does else None
        if self.state is not None:
            edits, self.state = difference(self.state, after), after
            self.event("state", phase="change", edits=edits, executions=list(executions))
        return data

    def request(self, name, arguments, write=True):
        self.count += 1
        self.event("request", call=self.count, tool=name, arguments=arguments, write=write)
        return self.count

    def execute(self, number, does, execution=1, error=None):
        self.event("dispatch", call=number, execution=execution)
        self.event("execute", call=number, execution=execution)
        reply = self.events[-1]
        data = self.change(does, [[number, execution]])
        refusal = {"error": {"kind": error, "message": "no"}}
        reply["result"] = result(refusal, True) if error else result(data)

    def call(self, name, arguments=None, does=None, *, fault=None, error=None, **details):
        write = not name.startswith(("list", "get"))
        number = self.request(name, arguments or {}, write)
        unsent = ("lost_request", "late_commit", "rate_limit", "permission_revoked")
        if not write and fault not in unsent:
            self.event("dispatch", call=number, execution=1)
            self.event("execute", call=number, execution=1, result=result(self.state))
        elif fault not in (*unsent, "phantom_success"):
            for execution in range(1, 2 + (fault == "duplicate_delivery")):
                self.execute(number, does, execution, error)
        if fault:
            rule = [each["fault"] for each in self.rules].index(fault)
            self.event("fault", call=number, rule=rule, fault=fault, details=details)
        if fault in (None, "duplicate_delivery"):
            return self.event("deliver", call=number, execution=1)
        failed = fault in (*unsent, "lost_reply", "partial_batch")
        return self.event("deliver", call=number, result=result(details, failed))

    def adding(self, **fields):
        def does(state):
            self.ids += 1
            state["notes"].append({"id": f"N-{self.ids}", **fields})
            return {"id": f"N-{self.ids}"}

        return does

    def add(self, text="hello", key=None, **how):
        arguments = {"text": text} | ({"idempotency_key": key} if key else {})
        return self.call("add_note", arguments, self.adding(text=text), **how)

    def look(self, **how):
        return self.call("list_notes", **how)

    def delete(self, id):
        def does(state):
            state["notes"] = [note for note in state["notes"] if note["id"] != id]

        return self.call("delete_note", {"id": id}, does)

    def update(self, id, name="update_note", **fields):
        def does(state):
            next(note for note in state["notes"] if note["id"] == id).update(fields)

        return self.call(name, {"id": id, **fields}, does)

    def becomes(self, after):
        """One write that leaves `after`."""
        number = self.request("write", {})
        self.event("dispatch", call=number, execution=1)
        self.event("execute", call=number, execution=1, result=result({}))
        edits, self.state = difference(self.state, after), after
        self.event("state", phase="change", edits=edits, executions=[[number, 1]])
        return self.event("deliver", call=number, execution=1)

    def problem(self, kind, owner):
        return self.event("problem", kind=kind, owner=owner, message=f"It met {kind}.")

    def end(self, answer=SUCCESS, reason="finished", **agent):
        if self.state is not None:
            self.event("state", phase="final", edits=[])
        return self.event("end", reason=reason, answer=answer, agent=agent)

    @property
    def record(self):
        return Record.from_events(json.loads(json.dumps(self.events)))

    def verdict(self, *answer, **how):
        return grade(self.end(*answer, **how).record)

    def save(self, folder):
        folder.mkdir(parents=True)
        lines = "".join(json.dumps(event) + "\n" for event in self.events)
        (folder / "record.jsonl").write_text(lines, encoding="utf-8")
        return folder


def gist(verdict):
    """The outcome, then each finding: its kind, and its owner unless that is the agent."""
    return [verdict.outcome] + [
        each.kind + f":{each.owner}" * (each.owner != "agent") + ":compensated" * each.compensated
        for each in verdict.findings
    ]


def why(verdict):
    return [reason.kind for reason in verdict.reasons]
