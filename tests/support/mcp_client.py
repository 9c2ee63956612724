"""Drives the server given as arguments with the official `mcp` package, and prints what it saw."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version

import mcp

CLIENT = version("mcp")


@asynccontextmanager
async def connected(server):
    if CLIENT.startswith("1."):
        async with mcp.stdio_client(server) as streams, mcp.ClientSession(*streams) as client:
            yield client, (await client.initialize()).protocolVersion
    else:
        async with mcp.Client(mcp.stdio_client(server)) as client:
            yield client, client.protocol_version


async def main():
    server = mcp.StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])
    async with connected(server) as (client, revision):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("propose", {"text": f"Uses client {CLIENT}", "quote": "I do"})
        recalled = (await client.call_tool("recall", {"query": "a container"})).content[0].text
    print(
        json.dumps({"client": CLIENT, "revision": revision, "tools": tools, "recalled": recalled})
    )


if __name__ == "__main__":
    asyncio.run(main())
