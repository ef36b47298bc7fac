"""Messages for the command line, which name flags where the library names Python's keyword arguments."""

from collections.abc import Iterable

import click

from propter.api.hints import replace_options
lazy from propter.core.diagnostics import Diagnostic


def print_message(message: object) -> None:
    click.echo(translate_to_flags(str(message)))


def print_notes(notes: Iterable[str | Diagnostic]) -> None:
    """Print diagnostics, or notes in plain text, to standard error."""
    for diagnostic in map(Diagnostic.from_note, notes):
        if diagnostic.code == "note":  # Plain text has no separate hint.
            text = translate_to_flags(str(diagnostic))
        else:
            text = diagnostic.format_message(translate_to_flags)
        click.echo(f"Note: {text}", err=True)


def translate_to_flags(message: str, command: click.Command | None = None) -> str:
    """Respell `group=` as `--group`, `ranks=False` as `--no-ranks`, and a method's option as `--set name=value`.

    The flags of `command`, by default the running one, take precedence. A message may also refer to another command,
    as an explanation does to `discover`.
    """
    context = click.get_current_context()
    root = context.find_root().command
    assert isinstance(root, click.Group)
    commands = *root.commands.values(), command or context.command
    flags = {flag.name: flag for other in commands for flag in other.params if isinstance(flag, click.Option)}

    def format_flag(name: str, value: str | None) -> str:
        if name not in flags:
            return f"--set {name}={value}" if value else f"--set {name}"
        flag = flags[name]
        if flag.is_flag and value in ("True", "False"):
            return (flag.secondary_opts if value == "False" and flag.secondary_opts else flag.opts)[0]
        return f"{flag.opts[0]} {value}" if value else flag.opts[0]

    return replace_options(message, format_flag)
