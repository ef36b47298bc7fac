"""Access control: the server accepts only the local page that was opened with its token."""

from secrets import compare_digest

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TOKEN_HEADER = "x-propter-token"

_SECURITY_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class AccessGuard:
    """ASGI middleware. Any local process can reach a loopback port, and any website can make the browser request it.

    The Host check prevents DNS rebinding, and the Origin check cross-site request forgery. The token is not a cookie,
    since a browser sends a cookie to every port of the host.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {f"{name}:{port}" if port != 80 else name for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
            await send(message)

        reason = self._get_rejection_reason(Request(scope))
        await (PlainTextResponse(reason, 403) if reason else self._app)(scope, receive, send_with_headers)

    def _get_rejection_reason(self, request: Request) -> str | None:
        host = request.headers.get("host")
        if host not in self._hosts:
            return "This server answers only to its own address."
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return "This server answers only its own page."
        token = request.query_params.get("token") if request.method == "GET" else request.headers.get(TOKEN_HEADER)
        if not compare_digest((token or "").encode(), self._token):
            return "Open the address that `propter app` printed, with its token."
        return None
