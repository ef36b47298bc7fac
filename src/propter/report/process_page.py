"""The opening section of a process report: the findings, the process map and the breakdown of the duration."""

import re
from typing import Any

from propter.processes.finding import Finding
from propter.processes.summary import ProcessSummary
from propter.report import process_text
from propter.report.pages import extract_svg_element
from propter.report.process_map import DEFAULT_MIN_FRACTION, MIN_FRACTIONS, draw_map, select_paths


def build_process_page_values(summary: ProcessSummary) -> dict[str, Any]:
    """Return the keyword arguments that make a result's page a process report."""
    header, rows = process_text.build_time_table(summary)
    nonempty_columns = [index for index in range(len(header)) if any(row[index] for row in rows)]
    process = {
        "overview": process_text.format_overview(summary),
        "maps": _draw_maps(summary),
        "link_count": len(summary.links),
        "sections": {
            heading: _build_finding_bars(findings, summary)
            for heading, findings in process_text.group_findings(summary).items()
        },
        "time_header": [header[index] for index in nonempty_columns],
        "time_rows": [[row[index] for index in nonempty_columns] for row in rows],
        "attribute_effects": [
            process_text.describe_attribute_effect(effect, summary)
            for effect in summary.given[: process_text.MAX_LISTED_ITEMS]
        ],
    }
    return {
        "title": "Where the time goes, and what to change",
        "command": summary.command,
        "opening": "process.html",
        "process": process,
    }


def _draw_maps(summary: ProcessSummary) -> list[dict[str, Any]]:
    """Return the map at each level of detail that has a different number of paths."""
    link_counts = {fraction: len(select_paths(summary, fraction)[1]) for fraction in MIN_FRACTIONS}
    fractions = {count: fraction for fraction, count in link_counts.items()}
    fractions[link_counts[DEFAULT_MIN_FRACTION]] = DEFAULT_MIN_FRACTION
    maps = []
    for count, fraction in fractions.items():
        svg = extract_svg_element(re.sub(r' id="\w+"', "", draw_map(summary, "svg", fraction).decode()))
        width = re.findall(r'width="(\d+)pt"', svg)[0]
        maps.append({"svg": svg, "width": width, "link_count": count, "is_default": fraction == DEFAULT_MIN_FRACTION})
    return maps


def _build_finding_bars(findings: list[Finding], summary: ProcessSummary) -> list[dict[str, Any]]:
    """Return each finding's sentences, and its absolute gain and interval in percent of the largest upper limit."""
    gains = [[*map(abs, finding.estimate_gain())] for finding in findings]
    max_limit = max(map(sum, gains), default=0) or 1
    return [
        {
            "action": process_text.describe_action(finding, summary),
            "gain": process_text.describe_gain(finding, summary),
            "evidence": process_text.describe_evidence(finding, summary),
            "positions": [100 * max(value, 0) / max_limit for value in (gain, gain - margin, gain + margin)],
        }
        for finding, (gain, margin) in zip(findings, gains, strict=True)
    ]
