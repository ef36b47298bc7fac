"""The process map: a directly-follows graph of the steps, annotated with the top findings."""

import math
from html import escape
from textwrap import wrap

from propter.processes.columns import DURATION
from propter.processes.summary import ProcessEdge, ProcessSummary, StepTime
from propter.report.graphviz import run_graphviz
from propter.report.picture import NEGATIVE_COLOUR, check_format
from propter.report.process_text import format_duration, format_percent, group_findings
from propter.report.terminal import replace_unprintable

DEFAULT_MIN_FRACTION = 0.05
MIN_FRACTIONS = (math.inf, 0.2, DEFAULT_MIN_FRACTION, 0.01, 0)  # Of the cases, on a path at each level of detail.

_MAX_STEPS, _MAX_LINKS, _MAX_ANNOTATIONS, _MAX_LINE_LENGTH = 20, 80, 5, 28
_MAIN_STEP_FRACTION = 0.5
_LIGHT_RGB, _DARK_RGB = (244, 246, 248), (250, 190, 140)
_ANNOTATIONS = {
    "wait": "Halve the wait",
    "work": "Halve the work",
    "staff": "Add one person",
    "branch": "Halve the need for it",
    "rework": "Halve the repeats",
    "return": "Halve the returns",
    "hand-over": "Halve the hand-overs",
}
_STYLE = """graph [bgcolor=white pad=0.2 nodesep=0.2 ranksep=0.12 fontname=Helvetica]
node [shape=box style="rounded,filled" color="#8795a3" fontname=Helvetica fontsize=13 margin="0.1,0.03"]
edge [arrowsize=0.7 color="#66727e" fontname=Helvetica fontsize=12 fontcolor="#3d4852"]
start [label=start class=start shape=circle width=0.5 fixedsize=true fontsize=12 fillcolor=white]
end [label=end shape=doublecircle width=0.42 fixedsize=true fontsize=12 fillcolor=white]
{ rank=source start } { rank=sink end }"""


def draw_map(summary: ProcessSummary, format: str, min_fraction: float = DEFAULT_MIN_FRACTION) -> bytes:
    """Return the image. A step's shade encodes its hours, and an arrow's width its fraction of the cases."""
    check_format(format)
    annotations, (steps, links) = _list_annotations(summary), select_paths(summary, min_fraction)
    node_ids = {step.step: f"s{index}" for index, step in enumerate(steps)}
    statements = [
        _STYLE,
        "graph [dpi=130 size=40]" if format == "png" else "",
        *(_format_node(node_ids[step.step], step, annotations.get(step.step, []), summary) for step in steps),
        *(_format_link(link, node_ids, summary) for link in links),
    ]
    return run_graphviz("\n".join(["digraph {", *statements, "}"]), "dot", format)


def select_paths(summary: ProcessSummary, min_fraction: float) -> tuple[list[StepTime], list[ProcessEdge]]:
    """Return the steps and links that `min_fraction` of the cases have, and each step's commonest way in and out.

    The steps of most cases, and those with a finding, are always included.
    """
    annotations = _list_annotations(summary)
    ranked = sorted(summary.times, key=lambda step: (step.step not in annotations, -step.cases))[:_MAX_STEPS]
    min_step_fraction = min(min_fraction, _MAIN_STEP_FRACTION, max(step.cases for step in ranked))
    names = {step.step for step in ranked if step.cases >= min_step_fraction or step.step in annotations}
    links = [link for link in summary.links if {link.source, link.target} <= {None, *names}]
    ascending = sorted(links, key=lambda link: link.cases)
    selected = {link for link in ascending[-_MAX_LINKS:] if link.cases >= min_fraction}
    for end in (0, 1):
        selected.update({link[end]: link for link in ascending if link.source != link.target}.values())
    return [step for step in summary.times if step.step in names], [link for link in links if link in selected]


def _list_annotations(summary: ProcessSummary) -> dict[str, list[str]]:
    """Return the labels of the top findings, by step."""
    annotations: dict[str, list[str]] = {}
    for number, finding in enumerate(next(filter(None, group_findings(summary).values()), [])[:_MAX_ANNOTATIONS], 1):
        label = f"{number}. {_ANNOTATIONS.get(finding.kind, f'Halve the gap of {finding.subject}')}"
        if finding.outcome == DURATION:
            label += f":\nsaves {format_duration(finding.estimate_gain().value, summary)}"
        annotations.setdefault(finding.steps[0] if finding.kind == "team" else finding.subject, []).append(label)
    return annotations


def _format_link(link: ProcessEdge, node_ids: dict[str, str], summary: ProcessSummary) -> str:
    label = format_percent(link.cases) + (f"\\l  {format_duration(link.wait, summary)}" if link.wait > 0 else "")
    edge = f"{node_ids.get(link.source or '', 'start')} -> {node_ids.get(link.target or '', 'end')}"
    return f'{edge} [label="  {label}\\l" penwidth={0.6 + 3 * link.cases:.2f} weight={1 + round(10 * link.cases)}]'


def _format_node(node_id: str, step: StepTime, annotations: list[str], summary: ProcessSummary) -> str:
    hours = step.hours - step.away
    shade = hours / (max(other.hours - other.away for other in summary.times) or 1)
    channels = (light + (dark - light) * shade for light, dark in zip(_LIGHT_RGB, _DARK_RGB, strict=True))
    colour = "".join(f"{round(channel):02x}" for channel in channels)
    caption = f"{format_percent(step.cases)} of cases" + f", {format_duration(hours, summary)}" * (hours > 0)
    rows = [f"<b>{_escape_label(line)}</b>" for line in wrap(step.step, _MAX_LINE_LENGTH)]
    rows.append(f'<font point-size="12">{caption}</font>')
    rows += [
        f'<font point-size="12" color="{NEGATIVE_COLOUR}"><b>{_escape_label(line)}</b></font>'
        for annotation in annotations
        for line in annotation.splitlines()
    ]
    cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
    border = f' color="{NEGATIVE_COLOUR}" penwidth=1.8' if annotations else ""
    table = f'<table border="0" cellspacing="0" cellpadding="0">{cells}</table>'
    return f'{node_id} [label=<{table}> fillcolor="#{colour}"{border}]'


def _escape_label(text: str) -> str:
    """Escape `text` for an HTML-like label, in which Graphviz still interprets backslashes."""
    return escape(replace_unprintable(text)).replace("\\", "\\\\") or " "
