"""Makes writes safe to retry: each is sent once, and a repeat gets the first one's reply."""

from __future__ import annotations

import asyncio
import functools
import math
import re
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lostreply.faults.schemas import Schema, properties
from lostreply.proxy.backends.running import RunningBackend
from lostreply.proxy.core.call import ToolCall
from lostreply.proxy.core.tools import Tools
from lostreply.proxy.interceptors.base import Forward, Unfinished
from lostreply.proxy.interceptors.guard_schema import with_argument
from lostreply.proxy.interceptors.guard_store import Claim, GuardStore, StoreError, Write
from lostreply.proxy.protocol import wire
from lostreply.proxy.recorder import Recorder
from lostreply.record import events, guesses
from lostreply.record.calls import GUARD_META, Reply, is_modern
from lostreply.record.clock import now
from lostreply.record.jsonio import Json, JsonObject, dumps, loads
from lostreply.record.logs import log
from lostreply.scenario.tool_facts import GUARD_KEY

if TYPE_CHECKING:
    from lostreply.faults.base import Outcome

_COPY_WAITS = 120.0
"""For how many seconds a copy waits for the first."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_SHORTEST_CREDENTIAL = 8
_URL_ELICITATION_REQUIRED = -32042
_NOT_RUN = (
    *(wire.PARSE_ERROR, wire.INVALID_REQUEST, wire.METHOD_NOT_FOUND),
    *(wire.HEADER_MISMATCH, wire.MISSING_CAPABILITY, wire.UNSUPPORTED_VERSION),
    _URL_ELICITATION_REQUIRED,
)
"""The protocol's errors for a request that the server did not act on."""

_KEY_SCHEMA = {
    "type": "string",
    "description": "Optional. Any text that is unique to this operation, such as a UUID. Send the "
    "same key when you retry: the call is not run again, and you get its first result, be that a "
    "success or an error. Send a new key to run it again on purpose.",
}
_ON_PURPOSE = "To run it again on purpose, send it with a new, unique `{key}`."
_NOTE = (
    "Note: this call was not run again. An identical one was made a short while ago, and this is "
    f"the result that it had then. {_ON_PURPOSE}"
)
_ERRORS: dict[events.GuardAnswer, str] = {
    "conflict": "This `{key}` was already used with different arguments, so this call was not run. "
    "To retry the first call, send the same arguments. For another operation, send a new key.",
    "unknown": "The outcome of this call is unknown: it was sent to the server, and no reply came "
    "back. It may have happened, so it is not sent again. Check whether it took effect. Only if it "
    "did not, send it with a new, unique `{key}`.",
    "running": "This call is still running, and was not sent again. Repeat it unchanged later to "
    "get its result.",
    "other_server": "This call was already made, but to a server with another command or URL, or "
    "in another folder or with other credentials, so it was not run. "
    f"Check whether it took effect here. {_ON_PURPOSE}",
    "unavailable": "This write was refused and was not run, as the store that makes retries safe "
    "cannot be written. Reads still work. Try again later.",
}


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """The defaults are a run's, whose verdict must not turn on how fast the machine is."""

    store: Path | None = None
    window: float = math.inf
    """For how many seconds an identical call with no key is a retry."""
    keep: float = math.inf
    """For how many seconds a key, or an unknown outcome, is remembered."""
    caller_headers: tuple[str, ...] = ()
    """Headers that tell callers apart, beyond those that are named like a credential."""
    server_context: tuple[str, ...] = ()
    """What tells this server from another with the same command, such as its working folder."""
    server_secrets: tuple[str, ...] = field(default=(), repr=False)
    """Credentials that the server has from elsewhere than its `headers` and `env`."""


class GuardInterceptor:
    def __init__(
        self, recorder: Recorder, backends: Mapping[str, RunningBackend], settings: GuardSettings
    ) -> None:
        self._store = GuardStore(settings.store, max(settings.keep, settings.window))
        self._recorder, self._backends, self._window = recorder, backends, settings.window
        self._caller_headers = {name.lower() for name in settings.caller_headers}
        self._server_context, self._server_secrets = (
            settings.server_context,
            settings.server_secrets,
        )
        self._listing = asyncio.Lock()
        self._store_works = True

    async def start(self) -> None:
        """Raises InputError if the store is a newer release's, or no guard's at all."""
        try:
            await self._store.open()
        except StoreError as error:
            self._note_store_failure(error)

    async def close(self) -> None:
        await self._store.close()

    def offered(self, tool: JsonObject, tools: Tools) -> JsonObject:
        if tools.facts(tool["name"]).reads is True or _own_key(tool["name"], tools):
            return tool
        schema = wire.member(tool, "inputSchema") or {"type": "object"}
        return tool | {"inputSchema": with_argument(schema, GUARD_KEY, _KEY_SCHEMA)}

    def is_due(self, call: ToolCall) -> bool:
        return call.write or GUARD_KEY in call.arguments

    async def __call__(self, call: ToolCall, forward: Forward) -> Outcome:
        if not self.is_due(call):
            return await forward()
        backend = self._backends[call.backend]
        tools, arguments = backend.tools, forward.arguments
        await self._learn(backend, call.tool)
        own = _own_key(call.tool, tools)
        name = own or GUARD_KEY
        key = None if arguments.get(name) == "" else arguments.get(name)
        asked = {each: value for each, value in arguments.items() if each != name}
        sent = asked if name in arguments and not own else None
        if not tools.may_write(call.tool, asked) or (key is None and not self._window):
            return await forward(sent)
        credentials, declared = self._credentials(call), backend.launch.backend
        oauth = backend.launch.credentials
        account = [oauth.account()] if oauth else []
        write = Write(
            server=[declared.command, declared.url, *self._server_context, *self._server_secrets],
            caller=[call.backend, credentials, declared.headers, declared.env, *account],
            tool=call.tool,
            key=key,
            arguments=asked,
            lapses=key is None and _lapses(call.tool, asked, tools),
        )
        given = [*credentials, *declared.headers.items(), *declared.env.items()]
        secrets = _secrets([*(value for _, value in given), *self._server_secrets])
        try:
            claim = await self._claim(write)
        except StoreError as error:
            self._note_store_failure(error)
            return self._refusal(call, "unavailable", name)
        if claim.state == "done":
            self._record(call, "repeat")
            reply = tools.apply_error_when(_restored(claim.reply, secrets))
            return reply if key is not None else _noted(reply, name)
        if claim.state != "new":
            return self._refusal(call, claim.state, name)
        self._store_works = True
        settle = functools.partial(self._settle, call, write, claim, secrets)
        return await _sent_once(call, functools.partial(forward, sent), settle, name)

    def _note_store_failure(self, error: StoreError) -> None:
        """Once, until the store has worked again."""
        if self._store_works:
            self._store_works = False
            text = f"The store cannot be written ({error}). Writes are refused until it can."
            log("store_failed", text, level="error")
            self._recorder.problem("guard_failed", text)

    async def _learn(self, backend: RunningBackend, tool: str) -> None:
        """A client may call a tool that it has not listed through this process."""
        if tool not in backend.tools.listed:
            async with self._listing:
                if tool not in backend.tools.listed:
                    await backend.learn_tools()

    def _credentials(self, call: ToolCall) -> list[tuple[str, str]]:
        headers = (
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in call.headers
        )
        return sorted(
            (name, value)
            for name, value in headers
            if name in self._caller_headers or guesses.CALLER_HEADER.match(name)
        )

    async def _claim(self, write: Write) -> Claim:
        """The first may be running in another process, so a copy looks at the store to wait."""
        deadline, pause = time.monotonic() + _COPY_WAITS, _FIRST_PAUSE
        while (claim := await self._store.claim(write)).state == "running":
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
        return claim

    async def _settle(
        self, call: ToolCall, write: Write, claim: Claim, secrets: list[str], reply: Outcome | None
    ) -> None:
        try:
            if not isinstance(reply, Reply):
                await self._store.finish(claim.entry, None, None)
            elif _was_not_run(call, reply):
                await self._store.release(claim.entry)
            else:
                undone = self._backends[call.backend].tools.facts(call.tool).undoes * reply.ok
                keep = self._window if write.key is None else None
                await self._store.finish(claim.entry, _stored(reply, secrets), keep, undone)
        except StoreError as error:  # The caller gets the reply, and a repeat hears `unknown`.
            self._note_store_failure(error)

    def _record(self, call: ToolCall, answer: events.GuardAnswer) -> None:
        self._recorder.append(events.guarded(now(), call.number, answer, late=call.late))

    def _refusal(self, call: ToolCall, answer: events.GuardAnswer, key: str) -> Reply:
        self._record(call, answer)
        return _error(answer, _ERRORS[answer].format(key=key))


async def _sent_once(
    call: ToolCall,
    send: Callable[[], Awaitable[Outcome]],
    settle: Callable[[Outcome | None], Coroutine[Any, Any, None]],
    key: str,
) -> Outcome:
    """However it ends, `settle` is given the server's reply, or None, before the caller is."""
    outcome: Outcome | None = None
    handles: list[asyncio.Task[None]] = []
    # The handle may be lost too, and then nobody would ever ask for the task's result.
    call.on_task = lambda handle: handles.append(asyncio.create_task(settle(handle)))
    call.outlasts_cancellation = True  # Or the retry that follows would find no result.
    try:
        outcome = await send()
        return outcome
    except Unfinished as unfinished:
        if (reply := unfinished.reply) and reply.execution in call.unanswered:
            text = f"{_ERRORS['unknown'].format(key=key)} ({reply.text})"
            raise Unfinished(_error("unknown", text)) from None
        outcome = reply
        raise
    finally:
        if handles:
            await handles[0]
        # An older client that has asked for a task takes only a handle for an answer.
        if not handles or (outcome and is_modern(call.protocol)):
            await settle(outcome)


def _own_key(tool: str, tools: Tools) -> str | None:
    """The key that the server itself takes, and so must get."""
    if declared := tools.facts(tool).key:
        return declared
    shapes = Schema(tools.listed.get(tool, {}).get("inputSchema")).at(())
    return GUARD_KEY if any(GUARD_KEY in properties(each) for each in shapes) else None


def _lapses(tool: str, arguments: JsonObject, tools: Tools) -> bool:
    """Whether an old reply, after another write, is a greater risk than a second execution.

    The guess never takes a call out of the guard's care: a plain retry is still sent only once.
    """
    facts = tools.facts(tool)
    if facts.sources.get("reads") == "scenario":
        return False
    if facts.idempotent:  # Setting A, B and A again must end at A.
        return True
    reads = guesses.statement_reads(tool, arguments)
    return facts.reads is None and guesses.sounds_like_a_read(tool) if reads is None else reads


def _was_not_run(call: ToolCall, reply: Reply) -> bool:
    if reply.result is not None:
        return reply.result.get("resultType") == "input_required"
    code = (reply.error or {}).get("code")
    # The Python SDK answers so, whatever the HTTP status, for any ValidationError in a handler.
    if code == wire.INVALID_PARAMS:
        return False
    return reply.execution in call.turned_away or code in _NOT_RUN


def _secrets(values: list[str]) -> list[str]:
    """Each part too, such as one cookie, in an order that is the same for the same caller."""
    found = {part for value in values for part in (value, *re.split(r"[\s;,=:@]", value))}
    long = (each for each in found if len(each) >= _SHORTEST_CREDENTIAL)
    return sorted(long, key=lambda each: (-len(each), each))


def _stand_ins(secrets: list[str]) -> list[tuple[bytes, bytes]]:
    """A control character is never bare in JSON, so no reply holds one of these by itself."""
    return [(dumps(each)[1:-1], b"\0" + b"\1" * n + b"\0") for n, each in enumerate(secrets, 1)]


def _stored(reply: Reply, secrets: list[str]) -> bytes:
    """A reply may quote the caller's credential, which whoever gets it again will bring along."""
    raw = wire.Message.of({"result": reply.result, "error": reply.error}).raw
    for secret, stand_in in _stand_ins(secrets):
        raw = raw.replace(secret, stand_in)
    return raw


def _restored(raw: bytes, secrets: list[str]) -> Reply:
    for secret, stand_in in _stand_ins(secrets):
        raw = raw.replace(stand_in, secret)
    return Reply(**loads(raw))


def _noted(reply: Reply, key: str) -> Reply:
    note, result = _NOTE.format(key=key), reply.result
    if result is None:
        return replace(reply, error=(reply.error or {}) | {"message": f"{reply.text} {note}"})
    mark = {GUARD_META: "repeat"}
    added: JsonObject = {"_meta": wire.member(result, "_meta") | mark}
    if not reply.interim:  # A task's handle has no content.
        content: Json = result.get("content")
        block = {"type": "text", "text": note, "_meta": mark}
        added["content"] = [*(content if isinstance(content, list) else ()), block]
    return replace(reply, result=result | added)


def _error(answer: events.GuardAnswer, text: str) -> Reply:
    """As a tool's own error, since that is what clients show to a model."""
    content = [{"type": "text", "text": text}]
    return Reply({"content": content, "isError": True, "_meta": {GUARD_META: answer}})
