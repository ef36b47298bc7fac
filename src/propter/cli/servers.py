"""The commands that run a server: the app, and the MCP server."""

import signal
from contextlib import suppress

import click

from propter.cli.json_output import print_document
from propter.core.extras import require_extra
lazy from propter.app.server import open_server
lazy from propter.documents import schema
lazy from propter.documents.encoding import create_document
lazy from propter.mcp.server import create_server


@click.command()
@click.argument("data", required=False)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free one.")
@click.option("--browser/--no-browser", default=True, help="Open the page, or only print its address.")
@click.option(
    "--max-upload",
    type=click.FloatRange(0, 1e6),
    default=500,
    metavar="MB",
    help="The largest file that may be dropped in, before and after decompression.",
)
def app(data: str | None, port: int, browser: bool, max_upload: float) -> None:
    """Find, question and correct a graph in the browser.

    DATA is a table or an event log. One can also be dropped on the page. Nothing leaves this machine.
    """
    require_extra("app", "`propter app`")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Delete the uploads on SIGTERM too.
    with suppress(KeyboardInterrupt), open_server(data, port, max_upload) as server:
        click.echo(f"propter is at {server.address}\nPress Ctrl-C to stop.")
        print_document(lambda: create_document(schema.ServerDocument, address=server.address))
        if browser:
            server.open_browser()
        server.run()


@click.command()
@click.argument("directories", metavar="DIR...", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))
@click.option("--json", is_flag=True, expose_value=False, help="Print an error at startup as a JSON document.")
def mcp(directories: tuple[str, ...]) -> None:
    """Serve an AI assistant over the Model Context Protocol, on standard input and output.

    It reads and writes only under each DIR, and returns no rows.
    """
    require_extra("mcp", "`propter mcp`")
    with suppress(KeyboardInterrupt):
        create_server(directories).run()
