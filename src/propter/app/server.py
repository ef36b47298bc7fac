"""The HTTP server, on a loopback port."""

import secrets
import shutil
import socket
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from propter.app.guard import AccessGuard
from propter.app.routes import create_application
from propter.app.session import Session
from propter.core.errors import InputError
from propter.core.files import FilePath, translate_io_errors


@dataclass(frozen=True)
class Server:
    """`address` includes the access token."""

    address: str
    _uvicorn: uvicorn.Server
    _listener: socket.socket
    _directory: Path
    _session: Session

    def run(self) -> None:
        """Serve until Ctrl-C or `stop`."""
        self._uvicorn.run([self._listener])

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    def open_browser(self) -> None:
        """Open `address` through a private redirect page, since other local users can read a process's arguments."""
        redirect_page = self._directory / "open.html"
        redirect_page.write_text(f'<meta http-equiv="refresh" content="0;url={self.address}">')
        webbrowser.open(redirect_page.as_uri())


@contextmanager
def open_server(data: FilePath | None, port: int, max_upload_megabytes: float) -> Iterator[Server]:
    """Bind `port`, or any free port if it is 0. The copies of the user's files are deleted on exit."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used. Leave out port=, and a free one is taken.") from error
    with listener, TemporaryDirectory(prefix="propter-", ignore_cleanup_errors=True) as directory:
        session, token, port = Session(Path(directory)), secrets.token_urlsafe(32), listener.getsockname()[1]
        if data is not None:
            with translate_io_errors("read", data):
                session.open_file(shutil.copyfile(data, session.create_upload_path(Path(data).name)))
        app = AccessGuard(create_application(session, round(1e6 * max_upload_megabytes)), token, port)
        # The access log is disabled, since it would record the token.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        try:
            yield Server(
                f"http://127.0.0.1:{port}/?token={token}", uvicorn.Server(config), listener, Path(directory), session
            )
        finally:
            session.cancel_search()
