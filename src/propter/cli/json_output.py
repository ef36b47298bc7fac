"""The flag `--json`, with which a command's standard output is exactly one JSON document."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout
from itertools import takewhile

import click

_STREAM_KEY = "propter.json_stream"


def detect_json_flag(context: click.Context, arguments: Iterable[str]) -> None:
    """Enable `print_document` before `arguments` are parsed, so that a usage error is a document too."""
    if "--json" in takewhile("--".__ne__, arguments):
        context.meta[_STREAM_KEY] = sys.stdout


def add_json_flag(command: click.Command) -> click.Command:
    if not any("--json" in parameter.opts for parameter in command.params):
        help = "Print the result, or the error, as one JSON document."
        command.params.append(
            click.Option(["--json"], is_flag=True, expose_value=False, callback=_discard_text_output, help=help)
        )
    return command


def print_document(build_document: Callable[[], Mapping[str, object]], context: click.Context | None = None) -> None:
    """With `--json`, build and print the document."""
    if (stream := (context or click.get_current_context()).meta.get(_STREAM_KEY)) is not None:
        click.echo(json.dumps(build_document(), allow_nan=False), stream)


def _discard_text_output(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        context.find_root().with_resource(redirect_stdout(io.StringIO()))
    else:  # Any "--json" among the arguments was the value of another option.
        context.meta.pop(_STREAM_KEY, None)
