"""Self-contained HTML pages. All user text is escaped, and a content security policy forbids loading anything."""

import re
from ast import literal_eval
from base64 import b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from propter.core.formatting import format_count, format_number

_STYLES = ("base", "controls", "verdict", "charts", "explorer", "print")
_OPTION = re.compile(r"\b[a-z_]+=")
_QUOTED_NAME = re.compile(r"""(?<!\w)('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)""")
_SENTENCE = re.compile(rf"(?>{_QUOTED_NAME.pattern}|.)+?(?:[.?](?=\s)|\Z)", re.DOTALL)


def render_template(template: str, **values: Any) -> Markup:
    return Markup(_create_environment().get_template(template).render(values))


def render_page(title: str, body: Markup, scripts: Iterable[str] = (), live: bool = False) -> str:
    """Return a whole page. `scripts` are concatenated in order into one module, the only one allowed to run."""
    style = _concatenate_resources(f"styles/{name}.css" for name in (*_STYLES, *["app"] * live))
    script = _concatenate_resources(f"scripts/{name}.js" for name in scripts)
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return str(
        render_template("base.html", title=title, body=body, style=style, script=script, digest=digest, live=live)
    )


def split_at_names(sentence: str) -> list[str]:
    """Split `sentence` into alternating text and unquoted names. A name is anything written as a Python string."""
    parts = _QUOTED_NAME.split(sentence)
    parts[::2] = [text.replace(" -> ", " → ") for text in parts[::2]]
    for index in range(1, len(parts), 2):
        with suppress(SyntaxError, ValueError):
            parts[index] = literal_eval(parts[index])
    return parts


def translate_options(message: str, translate_hint: Callable[[str], str]) -> str:
    """Pass each sentence of `message` that spells an option through `translate_hint`, which may omit it."""
    sentences = (match[0].strip() for match in _SENTENCE.finditer(message))
    translated = (translate_hint(text) if _OPTION.search(_QUOTED_NAME.sub("", text)) else text for text in sentences)
    return " ".join(filter(None, translated))


def split_sentences(sentences: Iterable[str], translate_hint: Callable[[str], str] = str) -> list[list[str]]:
    """Translate each sentence's options, and split it at its names."""
    return [split_at_names(text) for sentence in sentences if (text := translate_options(sentence, translate_hint))]


def extract_svg_element(document: str) -> Markup:
    """Return Graphviz's SVG without its XML prolog. Graphviz has already escaped the names in it."""
    return Markup(document[document.index("<svg") :])


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("propter.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_number": format_number,
        "format_count": format_count,
        "highlight_names": _highlight_names,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _concatenate_resources(paths: Iterable[str]) -> Markup:
    return Markup("\n".join(files(__package__).joinpath(path).read_text("utf-8") for path in paths))


def _highlight_names(sentence: str) -> Markup:
    parts = enumerate(split_at_names(sentence))
    return Markup().join(Markup("<b>%s</b>") % part if index % 2 else escape(part) for index, part in parts)
