"""The command line. It only parses arguments, and imports the rest when a command runs."""

import atexit
import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from propter.cli import discovery, effects, incidents, processes, research, results, servers
from propter.cli.json_output import add_json_flag, detect_json_flag, print_document
from propter.cli.messages import translate_to_flags
from propter.core.errors import InputError
lazy from propter.documents import schema
lazy from propter.documents.encoding import create_document


class _ErrorReportingGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        detect_json_flag(ctx, args)
        with self._report_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with self._report_errors(ctx):
            return super().invoke(ctx)

    @contextmanager
    def _report_errors(self, context: click.Context) -> Iterator[None]:
        """Print each error to standard error, and with `--json` also as a document."""

        def print_error_document(code: str, message: str) -> None:
            print_document(lambda: create_document(schema.ErrorDocument, code=code, message=message), context)

        try:
            yield
        except click.exceptions.Exit, click.Abort:
            raise
        except click.ClickException as error:
            print_error_document("usage", error.format_message())
            raise
        except InputError as error:
            message = translate_to_flags(str(error), self.commands.get(context.invoked_subcommand or "", self))
            print_error_document("input", message)
            click.echo(f"Error: {message}", err=True)
            context.exit(2)
        except Exception as error:
            print_error_document("internal", repr(error))
            raise


@click.group(
    cls=_ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="propter")
def cli() -> None:
    """Find which column of a table causes which, how sure that is, and why."""


_COMMANDS = (
    discovery.discover,
    discovery.tune,
    discovery.methods,
    discovery.warmup,
    processes.process,
    processes.what_changed,
    processes.survey,
    results.evaluate,
    results.markov_blanket,
    results.explain,
    results.export,
    effects.fit,
    effects.effect,
    effects.subgroups,
    effects.predict_effects,
    effects.learn_policy,
    effects.drivers,
    effects.intervene,
    effects.counterfactual,
    incidents.root_causes,
    servers.app,
    servers.mcp,
    research.simulate,
    research.study,
    research.train,
)
for command in _COMMANDS:
    cli.add_command(add_json_flag(command))


def main() -> None:
    # Garbage collection during imports and at exit takes a fifth of the time of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):  # A name that the terminal cannot encode must not abort the run.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("propter").addHandler(logging.StreamHandler())
    cli(prog_name="propter", windows_expand_args=False)  # Click would expand `--missing ?` as a glob.
