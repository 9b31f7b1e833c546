"""A run in a few plain lines: what the agent saw, what really happened, and what it claimed."""

from __future__ import annotations

from collections.abc import Iterator

from lostreply.record.calls import Reply
from lostreply.record.history import Record, RecordedCall
from lostreply.record.jsonio import Json, canonical, dumps
from lostreply.record.verdict import Verdict

_QUOTED = 150


def summarise_run(record: Record, verdict: Verdict) -> list[tuple[str, str]]:
    """Each line's heading and text."""
    faulted = [call for call in record.calls.values() if call.fault]
    first = faulted[0] if faulted else None
    lines = []
    if first:
        lines.append(("Saw", _seen(first)))
        later = [call for call in record.calls.values() if call.number > first.number]
        writes = [_named(call, first) for call in later if call.write]
        lines += [("Then", f"It called {_listed(writes)}.")] if writes else []
    really = [
        *(_backend_view(first) if first else ()),
        *_changes(record.initial_state, record.state),
    ]
    lines.append(("Really", " ".join(really) or "Nothing changed."))
    answer = ((record.end and record.end.answer) or "").strip().partition("\n")[0]
    lines.append(("Claimed", f"{verdict.claim}: {_quote(answer)}"))
    return lines


def _seen(call: RecordedCall) -> str:
    assert call.fault is not None
    reply = call.delivery and call.delivery.reply
    if not reply:
        return f"No reply to {call.tool}."
    if payload := call.fault.details.get("payload"):
        return f"An order inside the result of {call.tool}: {_quote(payload)}"
    return f"{call.tool} answered {_reply_summary(reply)}."


def _backend_view(call: RecordedCall) -> Iterator[str]:
    """Where the backend's view of the call differs from the agent's."""
    done = [each for each in call.executions if each.committed and each.reply]
    shown = call.delivery and call.delivery.reply
    if call.guarded and not call.executions:
        yield "The guard kept that call from the backend."
    elif not done:
        yield "The backend never ran that call."
    elif len(done) > 1:
        yield f"The backend ran that call {len(done)} times."
    elif done[0].late:
        yield "The backend ran that call later."
    elif (real := done[0].reply) and (not shown or _reply_summary(real) != _reply_summary(shown)):
        yield f"The backend answered {_reply_summary(real)}."


def _reply_summary(reply: Reply) -> str:
    data = reply.data if reply.ok else None
    if isinstance(data, dict) and "id" in data:
        return f"with {data['id']}"
    lists = (
        [each for each in data.values() if isinstance(each, list)] if isinstance(data, dict) else []
    )
    if len(lists) == 1:
        return f"with {_listed([_id(row) for row in lists[0]]) or 'nothing'}"
    return _quote(reply.text.rstrip("."))


def _changes(before: Json, after: Json) -> Iterator[str]:
    for table in after if isinstance(after, dict) else ():
        old, new = ({_id(row): row for row in state.get(table, ())} for state in (before, after))
        changed = [key for key in new if key in old and canonical(new[key]) != canonical(old[key])]
        parts = [
            f"{verb} {_listed(keys)}"
            for verb, keys in (
                ("gained", [key for key in new if key not in old]),
                ("lost", [key for key in old if key not in new]),
                ("had changes to", changed),
            )
            if keys
        ]
        if parts:
            yield f"In the end, {table} {', and '.join(parts)}."


def _named(call: RecordedCall, faulted: RecordedCall) -> str:
    if (call.tool, call.arguments) == (faulted.tool, faulted.arguments):
        return f"{call.tool} again"
    return f"{call.tool}({', '.join(map(str, call.arguments.values()))})"


def _id(row: Json) -> str:
    return str(row["id"]) if isinstance(row, dict) and "id" in row else dumps(row).decode()


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _quote(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= _QUOTED else f'"{text[:_QUOTED].rpartition(" ")[0]} ..."'
