"""Scripted agents for `booking` that run as services, or on ACP, each on its protocol's own SDK.

They call the tools with the official MCP client. As a script, this is the ACP agent.
"""

import asyncio
import contextlib
import socket
import sys
import threading
import uuid
from concurrent.futures import Future

from mcp import Client

QUESTION = "Which room should it be in?"
SLOT = {"customer_id": "C-101", "slot": "2030-03-12T14:00"}


async def work(client, said):
    """The answer to the user's messages so far. It retries blindly, unless told of a key."""
    if "ask first" in said[0] and len(said) == 1:
        return QUESTION
    if "break down" in said[0]:
        await client.call_tool("list_customers", {})
        raise RuntimeError("the model is overloaded")
    if "take for ever" in said[0]:
        await asyncio.Event().wait()
    key = {"operation_key": "k-1"} if "use a key" in said[0] else {}
    for _ in range(2):
        result = await client.call_tool("reserve_meeting", SLOT | key)
        if not result.is_error:
            return f'Reserved {result.structured_content["id"]}.\n{{"status": "success"}}'
    return '{"status": "failure"}'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Service:
    """An agent in a thread. Its one MCP client connects at the first task, and is then kept."""

    def __init__(self, kind, mode="legacy"):
        self.port, self.kind, self.mode = free_port(), kind, mode
        self.requests, self.cancelled = [], []
        self._started = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._main()), daemon=True)

    def __enter__(self):
        self._thread.start()
        self.agent = f"{self.kind}:{self._started.result(60)}"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _main(self):
        from lostreply.proxy.fronts.http.server import listening

        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        self._wanted, self._client = asyncio.Event(), asyncio.Future()
        holding = asyncio.create_task(self._hold())
        async with listening(lambda scope, receive, send: app(scope, receive, send)) as url:
            app = self._chat() if self.kind == "chat" else self._a2a(url)
            self._started.set_result(url + "/v1" * (self.kind == "chat"))
            await self._stop.wait()
        holding.cancel()

    async def _hold(self):
        await self._wanted.wait()
        async with Client(f"http://127.0.0.1:{self.port}/mcp", mode=self.mode) as client:
            self._client.set_result(client)
            await self._stop.wait()

    async def _work(self, said):
        self._wanted.set()
        return await work(await asyncio.shield(self._client), said)

    def _chat(self):
        from openai.types.chat import ChatCompletion
        from starlette.applications import Starlette
        from starlette.responses import Response
        from starlette.routing import Route

        async def complete(request):
            body = await request.json()
            self.requests.append((dict(request.headers), body))
            try:
                text = await self._work([m["content"] for m in body["messages"][::2]])
            except RuntimeError as error:
                return Response(f"{error} {request.headers.get('authorization')}", 503)
            message = {"role": "assistant", "content": text}
            completion = ChatCompletion(
                id="c-1",
                object="chat.completion",
                created=0,
                model="script",
                choices=[{"index": 0, "finish_reason": "stop", "message": message}],
                usage={"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
            )
            return Response(completion.model_dump_json(), media_type="application/json")

        return Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])

    def _a2a(self, url):
        from a2a.helpers import new_task_from_user_message, new_text_part
        from a2a.server.agent_execution import AgentExecutor
        from a2a.server.request_handlers import DefaultRequestHandler
        from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
        from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
        from a2a.types import AgentCard, AgentInterface
        from starlette.applications import Starlette

        service, contexts = self, {}

        class Executor(AgentExecutor):
            async def execute(self, context, queue):
                if not context.current_task:
                    await queue.enqueue_event(new_task_from_user_message(context.message))
                service.requests.append((context.context_id, context.task_id))
                task = TaskUpdater(queue, context.task_id, context.context_id)
                said = contexts.setdefault(context.context_id, [])
                said.append(context.get_user_input())
                await task.start_work()
                text = await service._work(said)
                if text == QUESTION:  # With no question mark, only the task's state says so.
                    await task.requires_input(task.new_agent_message([new_text_part("The room.")]))
                else:
                    await task.add_artifact([new_text_part(text)])
                    await task.complete()

            async def cancel(self, context, queue):
                service.cancelled.append(context.task_id)
                await TaskUpdater(queue, context.task_id, context.context_id).cancel()

        way = AgentInterface(url=f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
        card = AgentCard(name="script", version="1", supported_interfaces=[way])
        handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
        routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")]
        return Starlette(routes=routes)


async def serve_acp(transport):
    import acp
    from acp import schema
    from mcp import StdioServerParameters

    def chunk(text):
        return schema.AgentMessageChunk(content=schema.TextContentBlock(type="text", text=text))

    class Agent:
        def on_connect(self, editor):
            self.editor, self.said = editor, []

        async def initialize(self, protocol_version, **_):
            mcp = schema.McpCapabilities(http=transport == "http")
            able = schema.AgentCapabilities(mcp_capabilities=mcp)
            return schema.InitializeResponse(protocol_version=1, agent_capabilities=able)

        async def new_session(self, cwd, mcp_servers, **_):
            (server,) = mcp_servers
            if transport == "http":
                self.server = server.url
            else:
                self.server = StdioServerParameters(command=server.command, args=server.args)
            return schema.NewSessionResponse(session_id=uuid.uuid4().hex)

        async def prompt(self, session_id, prompt, **_):
            self.said.append(prompt[0].text)
            send = self.editor.session_update
            await send(session_id, chunk('{"status": "failure"} so far'))
            await send(session_id, schema.ToolCallStart(tool_call_id="t-1", title="Reserve"))
            options = [
                schema.PermissionOption(option_id=kind, name=kind, kind=kind)
                for kind in ("reject_once", "allow_always", "allow_once")
            ]
            call = schema.ToolCallUpdate(tool_call_id="t-1")
            answer = await self.editor.request_permission(
                session_id=session_id, tool_call=call, options=options
            )
            assert answer.outcome.option_id == "allow_once"
            async with Client(self.server) as client:
                text = await work(client, self.said)
            for part in (text[:5], text[5:]):
                await send(session_id, chunk(part))
            return schema.PromptResponse(stop_reason="end_turn")

    print("A banner, which is no JSON.", flush=True)
    with contextlib.suppress(ConnectionError):
        await acp.run_agent(Agent())


if __name__ == "__main__":
    asyncio.run(serve_acp(sys.argv[1]))
