"""Shell-quoted command lines."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

type Flag = tuple[str, Any]  # A value of True is a flag with no argument, and a false value omits the flag.


def format_command(name: str, path: str, flags: Iterable[Flag]) -> str:
    """Return the invocation of the subcommand `name` on the base name of `path`."""
    return append_flags(shlex.join(["propter", name, re.sub("^-(?=.)", "./-", Path(path).name)]), flags)


def append_flags(command: str, flags: Iterable[Flag]) -> str:
    for flag, value in flags:
        if value:
            command += f" --{flag}" if value is True else f" --{flag} {shlex.quote(str(value))}"
    return command
