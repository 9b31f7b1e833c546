"""Calls that a backend runs as tasks: the polls and notices that bring their results."""

from __future__ import annotations

from lostreply.proxy.active_call import Tasks
from lostreply.proxy.protocol import wire
from lostreply.proxy.protocol.channel import Channel, Listener
from lostreply.proxy.protocol.wire import Message, key
from lostreply.record.jsonio import Json


def _finish(tasks: Tasks, task: Json, answer: Message, channel: Channel, *, nested: bool) -> bool:
    """Hand the answer to the task's call if it holds the result, and say whether it did."""
    if not (wire.ends_task(answer, nested=nested) and (followed := tasks.get(key(task)))):
        return False
    call, execution = followed
    if call.machine.turn is None:  # Under a rule, a later poll must not give the fault away.
        del tasks[key(task)]
    call.finish_task(execution, answer, channel, nested=nested)
    return True


class Poll(Listener):
    """A question about a task. The answer that holds its result finishes the call."""

    def __init__(self, tasks: Tasks, channel: Channel, request: Message) -> None:
        super().__init__(channel, request.id)
        self._tasks, self._request, self._taken_over = tasks, request, False

    def reply(self, message: Message) -> None:
        task, nested = self._request.params.get("taskId"), self._request.method == "tasks/get"
        self._taken_over = _finish(self._tasks, task, message, self.channel, nested=nested)
        if not self._taken_over:
            self.channel.reply(message)

    def end(self) -> None:
        if not self._taken_over:
            self.channel.end()


class Subscription(Listener):
    """A client that listens for tasks. A notice holds all that the answer to a poll would."""

    def __init__(self, tasks: Tasks, channel: Channel, request: Message) -> None:
        super().__init__(channel, request.id)
        self._tasks = tasks

    def relay(self, message: Message) -> None:
        if message.method == "notifications/tasks":
            notice = _Notice(self.channel, message)
            task = message.params.get("taskId")
            if _finish(self._tasks, task, notice.answer, notice, nested=True):
                return
        self.channel.relay(message)


class _Notice(Channel):
    """Turns the answer that a poll would get back into the notice that stood for it."""

    def __init__(self, channel: Channel, notice: Message) -> None:
        super().__init__(channel.session)
        self._channel, self._notice = channel, notice
        self.answer = wire.result(None, notice.params)

    def reply(self, message: Message) -> None:
        if message is self.answer:
            self._channel.relay(self._notice)
        elif status := wire.member(message.body, "result"):
            self._channel.relay(self._notice.changed(params=status))

    def drop(self, *, session_too: bool = False) -> None:
        self._channel.drop(session_too=session_too)
