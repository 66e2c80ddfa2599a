"""A server on any 1.x release of the Python SDK: echo.py [stdio | sse | streamable-http], with the port in PORT."""

import os
import sys

from mcp.server.fastmcp import FastMCP

server = FastMCP("Echo", host="127.0.0.1", port=int(os.environ.get("PORT", "8000")), log_level="ERROR")


@server.tool()
def echo(text: str) -> str:
    return text


server.run(sys.argv[1] if sys.argv[1:] else "stdio")
