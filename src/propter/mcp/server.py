"""Registration of the tools with the official SDK."""

import inspect
import json
import threading
from collections.abc import Callable, Iterable
from functools import wraps
from importlib.metadata import version
from typing import Any, override

from mcp.server import MCPServer
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from propter.core.errors import InputError, create_unknown_name_error
from propter.core.files import FilePath
from propter.documents.encoding import create_document
from propter.documents.schema import ErrorDocument
from propter.mcp.roots import RootDirectories
from propter.mcp.tools import Tools

_INSTRUCTIONS = """\
Causal discovery and effect estimation on the user's tables, under {directories}. No tool returns rows.
Start with profile_table. Call discover with what you know of the columns, then check_result to see where the data \
disagrees, and update_knowledge to correct the graph. Then ask for effects. For an incident, call find_root_causes.
State only knowledge that you are sure of, and tell the user what you assumed. A graph is a hypothesis, not a proof."""


class _StrictServer(MCPServer[None]):
    """The SDK drops an unknown argument, so that a misspelt `mediator` would silently change the estimand."""

    @override
    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        schemas = {tool.name: tool.input_schema["properties"] for tool in await self.list_tools()}
        for unknown_name in arguments.keys() - schemas.get(name, arguments):
            return _create_error_response(create_unknown_name_error("argument", unknown_name, schemas[name]))
        return await super().call_tool(name, arguments, context)


def create_server(directories: Iterable[FilePath]) -> MCPServer[None]:
    """Return a server that reads and writes only under `directories`."""
    roots = RootDirectories(directories)
    instructions = _INSTRUCTIONS.format(directories=", ".join(map(str, roots.directories)))
    server = _StrictServer("propter", instructions=instructions, version=version("propter"), log_level=None)
    tools, lock = Tools(roots), threading.Lock()
    for name in vars(Tools):
        if not name.startswith("_"):
            tool = getattr(tools, name)
            hints = ToolAnnotations(read_only_hint=name != "save_result", open_world_hint=False)
            server.add_tool(_wrap_tool(tool, lock), description=inspect.getdoc(tool), annotations=hints)
    return server


def _wrap_tool(tool: Callable[..., Any], lock: threading.Lock) -> Callable[..., CallToolResult]:
    """Return `tool` with its document, or that of its `InputError`, as compact text and as structured content."""

    @wraps(tool)
    def call_tool(**arguments: Any) -> CallToolResult:
        try:
            with lock:  # A result's caches are not thread-safe.
                document = tool(**arguments)
        except InputError as error:
            return _create_error_response(error)
        return CallToolResult(content=[TextContent(text=json.dumps(document))], structured_content=document)

    return call_tool


def _create_error_response(error: InputError) -> CallToolResult:
    """The response has no structured content, which would have to match the tool's output schema."""
    document = create_document(ErrorDocument, code="input", message=str(error))
    return CallToolResult(content=[TextContent(text=json.dumps(document))], is_error=True)
