"""Times the Python SDK's client for the benchmark: calls.py COUNT PROGRAM [ARG...]."""

import sys
import time

import anyio
from mcp import Client, StdioServerParameters


async def main():
    count, command, *args = sys.argv[1:]
    async with Client(StdioServerParameters(command=command, args=args)) as client:
        await client.call_tool("tool_0", {"field_0": "hi"})
        start = time.perf_counter()
        for _ in range(int(count)):
            assert len((await client.call_tool("tool_0", {"field_0": "hi"})).content) == 1
        print(time.perf_counter() - start)


anyio.run(main)
