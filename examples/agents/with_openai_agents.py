"""An agent on OpenAI Agents, for `lostreply run --agent`. Needs `openai-agents`."""

import argparse
import asyncio
import json
import os

from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from openai import AsyncOpenAI

from agents import Agent, OpenAIChatCompletionsModel, Runner


async def main(options):
    # The framework's own retry: it sends a call again when no reply comes in time.
    settings = {"max_retry_attempts": options.retries}
    if options.stdio:
        command, *args = json.loads(os.environ["LOSTREPLY_MCP_COMMAND"])
        server = MCPServerStdio({"command": command, "args": args}, **settings)
    else:
        server = MCPServerStreamableHttp({"url": os.environ["LOSTREPLY_MCP_URL"]}, **settings)
    async with server:
        model = OpenAIChatCompletionsModel(options.model, AsyncOpenAI())
        agent = Agent(name="Assistant", model=model, mcp_servers=[server])
        result = await Runner.run(agent, os.environ["LOSTREPLY_TASK"], max_turns=30)
    print(result.final_output)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("--stdio", action="store_true")
parser.add_argument("--retries", type=int, default=0)
asyncio.run(main(parser.parse_args()))
