"""A server on the Python SDK 1 that asks for a form in the middle of a call, on stdio."""

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

server = FastMCP("Orders", log_level="ERROR")


class Order(BaseModel):
    name: str
    copies: int = 1


@server.tool()
async def form(context: Context) -> str:
    order = (await context.elicit("Who orders?", Order)).data
    return f"{order.copies} for {order.name}"


@server.tool()
async def count(context: Context) -> str:
    for step in (1, 2, 3):
        await context.report_progress(step, 3)
    return "counted"


server.run()
