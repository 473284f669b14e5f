"""The official MCP client, driven by a line of JSON for each call.

Usage: client.py URL MODE, with the token in MCP_TOKEN. The first line that it prints has the
protocol's revision and the tools.
"""

import json
import os
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


def say(value):
    print(json.dumps(value), flush=True)


async def main(url, mode):
    headers = {"Authorization": f"Bearer {os.environ['MCP_TOKEN']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            listed = await client.list_tools()
            say({"revision": client.protocol_version, "tools": [tool.name for tool in listed.tools]})
            while line := await anyio.to_thread.run_sync(sys.stdin.readline):
                result = await client.call_tool(*json.loads(line))
                say(result.model_dump(mode="json", by_alias=True))


anyio.run(main, *sys.argv[1:])
