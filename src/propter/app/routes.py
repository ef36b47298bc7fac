"""The HTTP endpoints. Each takes JSON, except the upload, and runs in a worker thread."""

import json
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

from markupsafe import Markup
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from propter.app import queries
from propter.app.session import ConflictError, Session
from propter.app.state import serialize_document
from propter.core.errors import InputError
from propter.core.files import check_decompressed_size
from propter.graph.answers import COLUMN_COUNT_BY_KIND, Answer, Statement
from propter.report.pages import render_page
from propter.report.result_page import SCRIPTS

_MAX_JSON_BYTES = 4_000_000
_LIVE_SCRIPTS = (*SCRIPTS, "app/server", "app/columns", "app/asking", "app/live")


def create_application(session: Session, max_bytes: int) -> Starlette:
    async def serve_page(_: Request) -> Response:
        return HTMLResponse(render_page("propter", Markup(), _LIVE_SCRIPTS, live=True))

    async def receive_upload(request: Request) -> Response:
        path = session.create_upload_path(request.query_params.get("name", ""))
        try:
            with path.open("wb") as file:
                async for chunk in _stream_body(request, max_bytes):
                    file.write(chunk)
            with path.open("rb") as stream:
                await run_in_threadpool(check_decompressed_size, stream, path, max_bytes, "--max-upload")
            await run_in_threadpool(session.open_file, path)
        except BaseException:
            shutil.rmtree(path.parent)
            raise
        return JSONResponse(None)

    def create_query(query: Callable[..., Any]) -> Callable[..., Any]:
        def run_query(analysis_id: str, fields: Any) -> Any:
            with _reject_malformed_request():
                _, *arguments = signature(query).bind(None, **fields).args
            return session.query_result(lambda result: query(result, *map(str, arguments)), str(analysis_id))

        return run_query

    actions: dict[str, Callable[..., Any]] = {
        "state": lambda screen, displayed_id=None: serialize_document(session.document, screen, displayed_id),
        "option": lambda file_id, name, value: session.set_option(str(name), value or None, str(file_id)),
        "role": lambda file_id, column, value: session.set_role(str(column), str(value) or None, str(file_id)),
        "type": lambda file_id, column, value: session.set_type(str(column), str(value) or None, str(file_id)),
        "answer": lambda file_id, added, withdrawn: session.apply_answer(
            Answer(_parse_statements(added), _parse_statements(withdrawn)), str(file_id)
        ),
        "search": lambda file_id: session.start_search(str(file_id)),
        "undo": lambda file_id: session.undo(str(file_id)),
        "cancel": session.cancel_search,
        "explain": create_query(queries.explain_pair),
        "effects": create_query(queries.render_effects),
        "what-if": create_query(queries.render_intervention),
        "policy": create_query(queries.render_policy),
        "incident": create_query(queries.render_root_causes),
        "save": lambda analysis_id: Response(session.build_archive(str(analysis_id)), media_type="application/zip"),
    }
    routes = [Route(f"/{name}", _create_endpoint(action), methods=["POST"]) for name, action in actions.items()]
    return Starlette(
        routes=[Route("/", serve_page), Route("/upload", receive_upload, methods=["POST"]), *routes],
        exception_handlers={
            InputError: lambda _, error: PlainTextResponse(str(error), 422),
            ConflictError: lambda _, error: PlainTextResponse(str(error), 409),
            ClientDisconnect: lambda *_: PlainTextResponse("Cancelled.", 409),
        },
    )


def _create_endpoint(action: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
    async def handle_request(request: Request) -> Response:
        body = b"".join([chunk async for chunk in _stream_body(request, _MAX_JSON_BYTES)])
        with _reject_malformed_request():
            arguments = signature(action).bind(**json.loads(body or "{}")).args
        response = await run_in_threadpool(action, *arguments)
        return response if isinstance(response, Response) else JSONResponse(response)

    return handle_request


@contextmanager
def _reject_malformed_request() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, KeyError, RecursionError) as error:
        raise InputError(f"The request is not one that this page makes: {error}") from error


def _parse_statements(items: Any) -> list[Statement]:
    """Parse a list in which each statement is its kind followed by its columns."""
    with _reject_malformed_request():
        statements = [Statement(kind, tuple(map(str, columns))) for kind, *columns in items]
        if any(len(columns) != COLUMN_COUNT_BY_KIND[kind] for kind, columns in statements):
            raise ValueError("a statement has the wrong number of columns")
    return statements


async def _stream_body(request: Request, max_bytes: int) -> AsyncIterator[bytes]:
    """Yield the body. Raise HTTP 413 once its Content-Length or its received size exceeds `max_bytes`."""
    too_large = HTTPException(413, f"That is over the limit of {max_bytes / 1e6:g} MB.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    async for chunk in request.stream():
        if (max_bytes := max_bytes - len(chunk)) < 0:
            raise too_large
        yield chunk
