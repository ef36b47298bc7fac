"""The app's state: one immutable, versioned document, which every screen and tab displays.

An edit replaces the document at once, and a search only adds its result later. So no correction depends on a search.
"""

import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from secrets import token_hex
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from markupsafe import Markup

from propter.api.result import Result, save_result
from propter.app.columns import Preview, build_preview
from propter.app.hints import create_hint_translator, translate_error
from propter.app.settings import PREPROCESSING_OPTIONS, ColumnSettings, SearchRequest
from propter.core.errors import InputError, get_by_name
from propter.core.run import Progress
from propter.discovery.questions import build_answer_rules
from propter.graph.answers import Answer, merge_answer
from propter.report.progress import redirect_progress
from propter.report.result_page import render_result_body

_MAX_UNDO_DEPTH = 50
_MAX_FILE_NAME_BYTES = 200


class ConflictError(Exception):
    """A tab's request is about a file or a graph that the document no longer has."""


class _CancelledError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Analysis:
    """A finished search, and its report."""

    request: SearchRequest
    result: Result
    markup: Markup
    id: str = field(default_factory=token_hex)


@dataclass(frozen=True)
class Revision:
    """The part of the document that Undo restores. `analysis` is the file's latest, which may predate `request`."""

    request: SearchRequest
    preview: Preview
    analysis: Analysis | None = None

    @property
    def file_id(self) -> str:
        return self.request.path.parent.name

    @property
    def is_analysed(self) -> bool:
        return self.analysis is not None and self.analysis.request == self.request


@dataclass(eq=False)
class Search:
    progress: Progress = field(default_factory=lambda: Progress("Reading the file"))


@dataclass(frozen=True)
class Document:
    """`search` is the running one, and `error` says why the last one failed."""

    version: int = 0
    revision: Revision | None = None
    history: tuple[Revision, ...] = ()
    search: Search | None = None
    error: str = ""


class Session:
    """A session reads only the copies in `directory`. An edit that raises leaves the document unchanged.

    A tab passes the `file_id` that it displays with each edit, and the `analysis_id` with each query.
    """

    def __init__(self, directory: Path) -> None:
        self.document = Document()
        self._directory = directory
        self._edit_lock = threading.Condition()
        self._query_lock = threading.Lock()  # A result's caches are not thread-safe.

    def create_upload_path(self, name: str) -> Path:
        """Return a path in a new directory for an upload. Only the last component of `name` is used."""
        file_name = PureWindowsPath(name).name
        if not file_name.strip(". ") or not file_name.isprintable() or len(file_name.encode()) > _MAX_FILE_NAME_BYTES:
            raise InputError("The file needs a plain name, such as data.csv.")
        return Path(mkdtemp(dir=self._directory), file_name).resolve()

    def open_file(self, path: Path) -> None:
        """Switch to the file at `path`, from `create_upload_path`. Undo returns to the last file that had a graph."""
        preview, settings = build_preview(path, ColumnSettings(), is_new=True)
        with self._edit_lock:
            history = self._extend_history()
            history = tuple(revision for revision in history if revision.file_id == history[-1].file_id)
            self._commit(revision=Revision(SearchRequest(path, settings), preview), history=history, search=None)

    def set_option(self, name: str, value: Any, file_id: str | None = None) -> None:
        """Set a field of `ColumnSettings` that is not by column, and read the file again if that depends on it."""
        with self._edit_lock:
            revision = self._get_revision(file_id)
            preview, settings = revision.preview, revision.request.settings.with_option(name, value)
            if name in ("is_log", *settings.read_options, *PREPROCESSING_OPTIONS):
                preview, settings = build_preview(revision.request.path, settings)
            self._edit_settings(replace(revision.request, settings=settings), preview)

    def set_role(self, column: str, role: str | None, file_id: str | None = None) -> None:
        with self._edit_lock:
            revision = self._get_revision(file_id, column)
            self._edit_settings(revision.request.with_role(column, role), revision.preview)

    def set_type(self, column: str, type_name: str | None, file_id: str | None = None) -> None:
        with self._edit_lock:
            request = (revision := self._get_revision(file_id, column)).request
            types = {name: kind for name, kind in {**request.settings.types, column: type_name}.items() if kind}
            self._edit_settings(replace(request, settings=replace(request.settings, types=types)), revision.preview)

    def apply_answer(self, answer: Answer, file_id: str | None = None) -> None:
        with self._edit_lock:
            revision, rules = self._get_revision(file_id), build_answer_rules(self._get_analysis().result)
            request = replace(revision.request, knowledge=merge_answer(revision.request.knowledge, answer, rules))
            self._commit_and_search(replace(revision, request=request), self._extend_history())

    def start_search(self, file_id: str | None = None) -> None:
        with self._edit_lock:
            self._commit_and_search(self._get_revision(file_id), self.document.history)

    def undo(self, file_id: str | None = None) -> None:
        with self._edit_lock:
            self._get_revision(file_id)
            if history := self.document.history:
                self._commit_and_search(history[-1], history[:-1])

    def cancel_search(self) -> None:
        with self._edit_lock:
            self._commit(search=None)

    def wait_for_search(self) -> Revision:
        """Block until no search is running."""
        with self._edit_lock:
            self._edit_lock.wait_for(lambda: self.document.search is None)
            return self._get_revision(None)

    def query_result[T](self, query: Callable[[Result], T], analysis_id: str | None = None) -> T:
        with self._query_lock:
            analysis = self._get_analysis(analysis_id)
            try:
                return query(analysis.result)
            except InputError as error:
                raise InputError(translate_error(error, analysis.request.path, analysis.request.settings)) from error

    def build_archive(self, analysis_id: str | None = None) -> bytes:
        """Return the files that `Result.save` writes, as a zip archive."""
        with TemporaryDirectory(dir=self._directory) as scratch:
            directory = Path(scratch, "result")
            self.query_result(
                lambda result: save_result(result, directory, translate_hint=create_hint_translator(result)),
                analysis_id,
            )
            return Path(shutil.make_archive(str(directory), "zip", scratch, directory.name)).read_bytes()

    def _commit(self, error: str = "", **changes: Any) -> None:
        """Replace the document, and delete the uploads that it no longer refers to. The caller holds the lock."""
        previous_ids = self._list_file_ids()
        self.document = replace(self.document, version=self.document.version + 1, error=error, **changes)
        self._edit_lock.notify_all()
        for file_id in previous_ids - self._list_file_ids():
            shutil.rmtree(self._directory / file_id, ignore_errors=True)

    def _list_file_ids(self) -> set[str]:
        return {revision.file_id for revision in (*self.document.history, self.document.revision) if revision}

    def _extend_history(self) -> tuple[Revision, ...]:
        """Return the history with the current revision, if that has a graph to return to."""
        history, revision = self.document.history, self.document.revision
        return (*history, revision)[-_MAX_UNDO_DEPTH:] if revision and revision.analysis else history

    def _edit_settings(self, request: SearchRequest, preview: Preview) -> None:
        """Commit a change on the columns screen. Those that leave the knowledge alone are one step of Undo."""
        revision = self._get_revision(None)
        is_new_step = revision.is_analysed or request.knowledge != revision.request.knowledge
        history = self._extend_history() if is_new_step else self.document.history
        self._commit(revision=replace(revision, request=request, preview=preview), history=history)

    def _commit_and_search(self, revision: Revision, history: tuple[Revision, ...]) -> None:
        search = None if revision.is_analysed else Search()
        self._commit(revision=revision, history=history, search=search)
        if search:
            threading.Thread(target=self._run_search, args=(search, revision.request), daemon=True).start()

    def _run_search(self, search: Search, request: SearchRequest) -> None:
        """Add the result or the error to the document, unless `search` has been cancelled or superseded."""

        def report_progress(progress: Progress) -> None:
            if self.document.search is not search:
                raise _CancelledError
            search.progress = progress

        analysis, message = None, "The search failed unexpectedly. The terminal that runs propter has the details."
        try:
            with suppress(_CancelledError), redirect_progress(report_progress):
                result = request.run()
                report_progress(Progress("Drawing the graph"))
                options = result._get_page_options(None)
                options["translate_hint"] = create_hint_translator(result)
                analysis = Analysis(request, result, render_result_body(result, None, live=True, **options))
        except InputError as error:
            message = translate_error(error, request.path, request.settings)
        finally:
            with self._edit_lock:
                if self.document.search is search and analysis:
                    self._commit(revision=replace(self._get_revision(None), analysis=analysis), search=None)
                elif self.document.search is search:
                    self._commit(message, search=None)

    def _get_revision(self, file_id: str | None, column: str | None = None) -> Revision:
        revision = self.document.revision
        if revision is None or file_id not in (None, revision.file_id):
            raise ConflictError("Another tab has opened a different file, which is now shown.")
        if column is not None:
            get_by_name("column", column, dict.fromkeys(revision.preview.names))
        return revision

    def _get_analysis(self, analysis_id: str | None = None) -> Analysis:
        analysis = self._get_revision(None).analysis
        if analysis is None or analysis_id not in (None, analysis.id):
            raise ConflictError("The graph has changed since, and the current one is now shown.")
        return analysis
