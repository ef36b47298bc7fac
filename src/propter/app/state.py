"""The document as JSON for one tab."""

from dataclasses import asdict
from typing import Any

from propter.app.session import Document
from propter.report.pages import render_template, split_at_names


def serialize_document(document: Document, screen: str, displayed_id: str | None) -> dict[str, Any]:
    """Return the state that a tab displays.

    Args:
        screen: "start", "columns" or "graph". If it does not exist yet, the last before it is returned.
        displayed_id: of the screen that the tab has, whose markup is not sent again.
    """
    state: dict[str, Any] = {
        "version": document.version,
        "progress": document.search and document.search.progress,
        "error": document.error and split_at_names(document.error),
    }
    if revision := document.revision:
        previous = document.history[-1] if document.history else None
        state |= {
            "fileId": revision.file_id,
            "settings": asdict(revision.request.settings) | {"roles": revision.request.displayed_roles},
            "nonVariableColumns": sorted(revision.request.settings.non_variable_columns),
            "knowledge": asdict(revision.request.knowledge),
            "hasGraph": revision.analysis is not None,
            "isAnalysed": revision.is_analysed,
            "canUndo": previous is not None,
            "previousFile": previous.request.path.name if previous and previous.file_id != revision.file_id else None,
        }
    if revision is None or screen == "start":
        name, screen_id, markup = "start", "start", render_template("app/start.html")
    elif revision.analysis is None or screen == "columns":
        name, screen_id, markup = "columns", revision.preview.id, revision.preview.markup
    else:
        name, screen_id, markup = "graph", revision.analysis.id, revision.analysis.markup
    return state | {"screen": name, "screenId": screen_id, "html": None if screen_id == displayed_id else markup}
