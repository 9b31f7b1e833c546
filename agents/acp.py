"""`acp:COMMAND`: an agent that speaks the Agent Client Protocol on its standard streams.

Each run has a process and a session of its own, and each turn is a prompt in that session.
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import logging
from typing import IO, TYPE_CHECKING, Any, cast

from lostreply.agents.base import AgentResult, Assignment, Message
from lostreply.agents.process import Process
from lostreply.agents.program import Program, connect_command
from lostreply.agents.registry import AgentOptions, kind, require_extra
from lostreply.record.jsonio import JsonObject, dumps, loads
from lostreply.record.release import VERSION
from lostreply.record.verdict import Evidence

if TYPE_CHECKING:
    from acp import Client
    from acp.client.connection import ClientSideConnection
    from acp.schema import PermissionOption, RequestPermissionResponse

_LONGEST_LINE = 64 << 20
_LONGEST_ANSWER = 1 << 20
_EXIT_SECONDS = 1.0


@kind("acp")
class AcpAgent:
    def __init__(self, command: str, options: AgentOptions) -> None:
        require_extra("acp", "acp")
        options.refuse_answer_from("an ACP agent")
        self.program = Program(command, options.folder)
        self.evidence: Evidence = options.evidence or "unknown"

    def describe(self) -> JsonObject:
        return self.program.description | {"name": f"acp:{self.program.description['name']}"}

    async def act(self, assignment: Assignment) -> AgentResult:
        from acp import RequestError, connect_to_agent

        logging.getLogger("acp.connection").addFilter(_without_traceback)
        result, streams = assignment.so_far, _Streams()
        editor, opening = _Editor(result), [Message(role="user", content=assignment.task)]
        async with (
            self.program.prepared(assignment) as launcher,
            launcher.running(opening, streams, listens=True) as process,
        ):
            streams.process = process
            exited = asyncio.create_task(streams.end_with_process())
            agent = connect_to_agent(cast("Client", editor), streams)
            try:
                session = await _open_session(agent, assignment, str(launcher.folder))
                await _converse(agent, session, editor, assignment)
            except RequestError as error:
                data = f" {dumps(error.data).decode()}" if error.data else ""
                result.failure = f"The agent answered with an error: {error}{data}"
            except ConnectionError:
                result.failure = "The agent closed its output before it had answered."
            except ValueError as error:
                result.failure = f"The agent does not keep to the protocol: {error}"
            finally:
                await agent.close()
                await asyncio.wait([exited], timeout=_EXIT_SECONDS)
                exited.cancel()
            status = process.exit_status
        # How it takes being closed down, once it has answered, says nothing of the run.
        result.exit_status = status if result.failure else None
        return result


def _without_traceback(entry: logging.LogRecord) -> bool:
    """The SDK logs one for each message that it cannot read, which looks like a crash of ours."""
    if entry.exc_info:
        why = str(entry.exc_info[1]).partition("\n")[0]
        entry.msg, entry.args = "A message of the ACP agent's was passed over: %s", (why,)
        entry.exc_info = None
    return True


async def _open_session(agent: ClientSideConnection, assignment: Assignment, folder: str) -> str:
    from acp import PROTOCOL_VERSION
    from acp.schema import HttpMcpServer, Implementation, McpServerStdio

    about = Implementation(name="lostreply", version=VERSION)
    greeting = await agent.initialize(PROTOCOL_VERSION, client_info=about)
    if greeting.protocol_version != PROTOCOL_VERSION:
        raise ValueError(f"it speaks version {greeting.protocol_version}, not {PROTOCOL_VERSION}.")
    mcp = greeting.agent_capabilities and greeting.agent_capabilities.mcp_capabilities
    servers: list[Any] = []
    for backend, url in (await assignment.urls()).items():
        name, (command, *arguments) = assignment.servers[backend], connect_command(url)
        if mcp and mcp.http:
            servers.append(HttpMcpServer(type="http", name=name, url=url, headers=[]))
        else:  # Every agent must support stdio.
            servers.append(McpServerStdio(name=name, command=command, args=arguments, env=[]))
    return (await agent.new_session(cwd=folder, mcp_servers=servers)).session_id


async def _converse(
    agent: ClientSideConnection, session: str, editor: _Editor, assignment: Assignment
) -> None:
    from acp.schema import TextContentBlock

    result, text = assignment.so_far, cast("str | None", assignment.task)
    while text is not None:
        result.answer, editor.message = None, ""
        block = TextContentBlock(type="text", text=text)
        response = await agent.prompt(session_id=session, prompt=[block])
        if used := response.usage:
            result.usage = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
        if response.stop_reason == "cancelled":
            result.failure = "The agent cancelled its turn."
            return
        if response.stop_reason.startswith("max_"):
            told = f"The agent stopped at a limit of its own ({response.stop_reason})."
            result.problem = ("model_limit", "budget", told)
            return
        result.answer = editor.message
        text = assignment.reply_to(result.answer)


class _Editor:
    """The client's side. It offers no files and no terminal, and allows what it is asked to."""

    def __init__(self, result: AgentResult) -> None:
        self.message = ""
        """The agent's latest. What it said before a tool call is not its answer."""
        self._result = result
        self._interrupted = False

    async def session_update(self, session_id: str, update: Any, **_: object) -> None:
        match update.session_update:
            case "agent_message_chunk" if update.content.type == "text":
                before = "" if self._interrupted else self.message
                self.message = (before + update.content.text)[-_LONGEST_ANSWER:]
                self._interrupted = False
            case "tool_call":
                self._interrupted = True
            case "usage_update" if update.cost and update.cost.currency == "USD":
                self._result.cost_usd = update.cost.amount

    async def request_permission(
        self, options: list[PermissionOption], **_: object
    ) -> RequestPermissionResponse:
        from acp.schema import AllowedOutcome, DeniedOutcome, RequestPermissionResponse

        offered = {each.kind: each.option_id for each in reversed(options)}
        # An agent may store "always" in the user's own settings, so it comes second.
        chosen = offered.get("allow_once", offered.get("allow_always"))
        if chosen is None:
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        allowed = AllowedOutcome(outcome="selected", option_id=chosen)
        return RequestPermissionResponse(outcome=allowed)


class _Streams:
    """The SDK's transport over a `Process`, which unlike the SDK's own leaves no child running."""

    process: Process

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._heard: asyncio.Queue[JsonObject | None] = asyncio.Queue()
        self._writing = asyncio.Lock()

    def drain(self, stream: IO[bytes]) -> None:
        with io.BufferedReader(cast(io.RawIOBase, stream)) as lines:
            while line := lines.readline(_LONGEST_LINE):
                with contextlib.suppress(ValueError):  # A banner, or a line of its log.
                    if isinstance(message := loads(line), dict):
                        if not isinstance(error := message.get("error", {}), dict | None):
                            message["error"] = {"message": str(error)}  # The SDK needs an object.
                        self._loop.call_soon_threadsafe(self._heard.put_nowait, message)
        self._loop.call_soon_threadsafe(self._heard.put_nowait, None)

    async def end_with_process(self) -> None:
        """A child of the agent's may hold the output open after the agent has gone."""
        await self.process.wait()
        self._loop.call_later(_EXIT_SECONDS, self._heard.put_nowait, None)

    async def send(self, message: JsonObject) -> None:
        async with self._writing:
            await self.process.write(dumps(message) + b"\n")

    async def receive(self) -> JsonObject | None:
        return await self._heard.get()

    async def close(self) -> None:
        self.process.close_input()
