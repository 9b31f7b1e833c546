"""Drives the core as the relay does, with no I/O and no clock, and keeps all that it commands."""

from lostreply.faults.rules import parse_spec
from lostreply.proxy.core.admission import Admission
from lostreply.proxy.core.call import CallMachine
from lostreply.proxy.core.state import RunState
from lostreply.proxy.core.tools import Tools
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Session
from lostreply.proxy.protocol.wire import Message
from lostreply.record import events
from lostreply.scenario.model import Backend

DONE = {"content": [{"type": "text", "text": "done"}]}


class Conversation:
    def __init__(self, *specs, limit=None, **backend):
        self.state, self.tools = RunState(), Tools(Backend(reads=("get*",), **backend))
        self.admission = Admission(self.state, [lambda call: call.turn is not None], limit=limit)
        self.state.step("open")
        self.record, self.commands = [], []
        rules = [rule for spec in specs for rule in parse_spec(spec)]
        self.carry_out([("append", (events.rules(0, rules),))])
        self.record.clear()

    def arrives(self, identifier, tool="pay", **params):
        request = wire.request(identifier, "tools/call", {"name": tool, **params})
        return CallMachine(Message.parse(request.raw), "2025-11-25", self.tools)

    def admit(self, call):
        handling = self.admission.decide(call, self.tools, 0, False)
        self.carry_out(call.requested(0, Channel(Session("pipe")), handling == "send"))
        return handling

    def carry_out(self, commands):
        for command in commands:
            if command[0] == "append":
                self.record += command[1]
                self.state.fold(command[1])
        self.commands += commands
        return [command for command in commands if command[0] != "append"]

    def backend_answers(self, call, execution=1, result=DONE):
        """Gives the backend's message, and what came of it."""
        sent = [each[1] for each in self.commands if each[0] == "send" and each[2] == execution]
        message = wire.result(sent[-1].id, result)
        return message, self.carry_out(call.replied(0, execution, message))

    @property
    def kinds(self):
        return " ".join(event["event"] for event in self.record)

    def of_kind(self, kind):
        return [command for command in self.commands if command[0] == kind]
