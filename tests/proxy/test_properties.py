"""Seeded properties of the relay, tested without sockets."""

import asyncio
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import example, given, settings
from hypothesis import strategies as st

from lostreply.proxy.backends.base import Launch
from lostreply.proxy.backends.pipe import PipeConnection
from lostreply.proxy.fronts.stdio import _Client
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener, Session
from lostreply.proxy.protocol.framing import Events, Lines, Oversized
from lostreply.proxy.protocol.wire import Message
from lostreply.scenario.model import Backend, Scenario
from tests.support.runs import new_run, relay_of

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def chunked(data, stream):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=12)))
    return [stream[a:b] for a, b in zip([0, *cuts], [*cuts, len(stream)], strict=True) if a < b]


@seeded
@given(st.lists(st.sampled_from([b"\n", b"\r", b"{}", b"\xff", b"x" * 9]), max_size=30), st.data())
def test_lines_are_the_same_under_any_chunking(parts, data):
    stream, lines = b"".join(parts), Lines(20)
    frames = [frame for chunk in chunked(data, stream) for frame in lines.feed(chunk)]
    frames += lines.close()
    expected = stream.removesuffix(b"\n").split(b"\n") if stream else []
    got = [None if isinstance(frame, Oversized) else frame.raw for frame in frames]
    assert got == [None if len(line) > 20 else line for line in expected]


@seeded
@given(
    st.lists(st.lists(st.sampled_from([b"1", b"{}", b"a b"]), min_size=1, max_size=3), max_size=5),
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.data(),
)
def test_events_are_the_same_under_any_chunking(payloads, end, data):
    stream = b"".join(
        b": note" + end + b"".join(b"data: " + line + end for line in lines) + end
        for lines in payloads
    )
    events = Events(1000)
    frames = [frame for chunk in chunked(data, stream) for frame in events.feed(chunk)]
    assert [frame.raw for frame in frames if frame.raw] == [b"\n".join(each) for each in payloads]
    assert b"".join(frame.event for frame in frames) == stream


class Pipe(PipeConnection):
    def __init__(self, launch):
        super().__init__(launch)
        self.written = []

    async def start(self):
        pass

    async def close(self, patience=1.0):
        pass

    def _write(self, message):
        self.written.append(message)


class Client(Session, Channel):
    def __init__(self):
        Session.__init__(self, "pipe")
        Channel.__init__(self, self)
        self.got = []

    def push(self, message):
        self.got.append(message)

    relay = reply = push


steps = st.tuples(
    st.sampled_from(["ask", "ask", "cancel", "progress", "answer"]),
    st.integers(0, 2),
    st.sampled_from([1, 2, "1"]),
    st.integers(0, 50),
)


@seeded
@given(st.lists(steps, max_size=60))
def test_each_session_gets_its_own_replies_under_its_own_ids(script):
    pipe = Pipe(Launch(Backend(), Path()))
    clients = [Client() for _ in range(3)]
    running = {}  # The backend's view: by its id, who asked under which id, and with which token.
    for action, who, identifier, pick in script:
        client, before = clients[who], len(pipe.written)
        mine = [sent for sent, (owner, _) in running.items() if owner == (who, identifier)]
        if action == "ask" and not mine:
            params = {"_meta": {"progressToken": identifier}}
            pipe.request(wire.request(identifier, "x", params), Listener(client, identifier))
            (sent,) = pipe.written[before:]
            token = sent.meta["progressToken"]
            assert sent.id not in running and token not in [t for _, t in running.values()]
            running[sent.id] = ((who, identifier), token)
        elif action == "cancel":
            pipe.notify(wire.notification(wire.CANCELLED, {"requestId": identifier}), client)
            assert [each.params["requestId"] for each in pipe.written[before:]] == mine
        elif action != "ask" and running:
            sent = list(running)[pick % len(running)]
            (owner, own_id), token = running[sent]
            for each in clients:
                each.got.clear()
            if action == "progress":
                pipe._heard(wire.notification("notifications/progress", {"progressToken": token}))
                assert clients[owner].got[0].params["progressToken"] == own_id
            else:
                del running[sent]
                pipe._heard(wire.result(sent, {}))
                assert clients[owner].got[0].id == own_id
            assert sum(len(each.got) for each in clients) == 1


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)
methods = ["tools/call", "tools/list", "initialize", "tasks/get", wire.CANCELLED, wire.INITIALIZED]
members = {
    "method": st.sampled_from(methods) | values,
    "params": st.fixed_dictionaries(
        {}, optional={"name": st.just("t") | values, "arguments": values, "_meta": values}
    )
    | values,
    "result": st.fixed_dictionaries({}, optional={"tools": values, "content": values}) | values,
    "error": values,
}
bodies = st.fixed_dictionaries({}, optional=members)
frames = bodies | st.lists(bodies, max_size=3) | values | st.binary(max_size=8)


@seeded
@example([(True, {"method": "x"}, 1), (False, [{"result": {}}], 1)])
@given(st.lists(st.tuples(st.booleans(), frames, st.integers(0, 9)), max_size=12))
def test_with_no_rules_output_equals_input(script):
    async def relay():
        with (
            tempfile.TemporaryDirectory() as out,
            patch("lostreply.proxy.backends.running.connect", Pipe),
        ):
            run = new_run(Scenario(id="relay", backends={"": Backend(command=("x",))}), Path(out))
            engine, got, ids = relay_of(run), [], iter(range(1000))
            client = _Client(SimpleNamespace(put=got.append), lambda: None)
            engine.attach(client, sole=True)
            sent = {True: [], False: []}
            for from_client, frame, answered in script:
                for body in frame if isinstance(frame, list) else [frame]:
                    if isinstance(body, dict) and answered:
                        body["id"] = next(ids) if from_client else answered - 1
                raw = frame if isinstance(frame, bytes) else json.dumps(frame).encode()
                sent[from_client].append(raw)
                message = Message.parse(raw)
                engine.receive(message, client) if from_client else engine.connection._heard(
                    message
                )
            await run.close()
            assert [each.raw for each in engine.connection.written] == sent[True]
            assert [each.raw for each in got] == sent[False]

    asyncio.run(relay())
