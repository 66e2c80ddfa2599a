"""A server of MCP Apps on stdio, whose tool `span` tells of the OpenTelemetry span that it runs in."""

from mcp.server import MCPServer
from mcp.server.apps import Apps, ResourceCsp, ResourcePermissions, client_supports_apps
from mcp.server.mcpserver import Context
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

trace.set_tracer_provider(TracerProvider())
VIEW = "ui://clock/face.html"
apps = Apps()
apps.add_html_resource(
    VIEW,
    "<!DOCTYPE html><p>noon",
    csp=ResourceCsp(connect_domains=["https://time.example", "*"]),
    permissions=ResourcePermissions(clipboard_write={}),
    prefers_border=True,
)


@apps.tool(resource_uri=VIEW, visibility=["model"])
def show(context: Context) -> str:
    return "shown" if client_supports_apps(context) else "told"


@apps.tool(resource_uri=VIEW, visibility=["app"])
def tick() -> str:
    return "tock"


server = MCPServer("Clock", extensions=[apps])


@server.tool()
def span() -> str:
    own = trace.get_current_span()
    return f"{own.name}, {own.context.trace_id:032x}, {own.parent.span_id:016x}"


server.run()
