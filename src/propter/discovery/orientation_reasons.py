"""Explanations of an edge's orientation. A recorded rule is verified against the final graph before it is cited."""

from propter.discovery.record import Discovery
from propter.graph.edges import Edge
from propter.graph.nodes import Node

_REASON_BY_RULE = {
    "knowledge": "your knowledge allows no other",
    "time": "{a} comes first in time",
    "outcome": "you named {b} as the outcome, and the data does not overrule that",
    "names": "the columns' names, or their descriptions and labels, suggest that {a} comes before {b}. The values "
    "alone do not show it",
    "experiment": "an experiment set one of the two, and showed which responds",
    "collider": "{others} are related in a way that changes once {b} is held fixed, which marks {b} as their "
    "common effect (a collider)",
    "no_new_collider": "the reverse would make {a} a collider, a common effect of unlinked causes, and the data "
    "shows no sign of that",
    "no_cycle": "the reverse would close a cycle",
    "double_triangle": "the reverse would force either a cycle or a collider that the data lacks",
    "chain_triangle": "the reverse would force either a cycle or a collider that the data lacks",
    "discriminating_path": "a discriminating path shows whether the two share a hidden cause",
    "selection": "a chordless cycle of links can arise only if the rows were selected",
    "ancestry": "the other independences show which is an ancestor of the other",
    "noise_shape": "the noise is not Gaussian, and looks independent of the cause only this way round",
    "nonlinearity": "a curve fits this way round, and leaves a simpler residual than the reverse does",
}
_DECISIVE_RULES = ("knowledge", "time", "outcome", "names")  # To Enes, any other rule is one feature among many.
_MEANING_BY_EDGE_KIND = {
    "directed": "No single test gave the direction: it is the one that fitted best on the whole.",
    "undirected": "The direction is open: the data does not settle it. An experiment on either would.",
    "bidirected": "The data suggests that neither causes the other.",
    "circle-arrow": "{b} does not seem to cause {a}. Either {a} causes {b}, or they share a hidden cause, or both.",
    "circle-circle": "The direction is open: either may cause the other, or they may share a hidden cause.",
    "circle-tail": "{b} seems to be an ancestor of {a}, or of whatever selected the rows; the reverse is open.",
}


def explain_orientation(result: Discovery, edge: Edge) -> str:
    source, target, kind = edge
    names = {"a": repr(source), "b": repr(target)}
    if kind == "undirected" and result.output.is_undirected_edge_feedback:
        return "Each is an ancestor of the other: they lie on a feedback loop."
    if kind == "undirected" and result.method == "pearson":
        return "A correlation has no direction."
    if kind == "bidirected" and not result.output.is_ancestral:
        return "Their link looks more like a shared hidden cause than like an effect either way."
    meaning = _MEANING_BY_EDGE_KIND[kind].format(**names)
    if kind != "directed" and (source, target) not in result.evidence.rules:  # It may be the other end that has one.
        source, target, names = target, source, {"a": repr(target), "b": repr(source)}
    if (rule := _get_rule(result, source, target)) is None:
        return meaning
    a, b = result.with_data.get_index(source), result.with_data.get_index(target)
    other_causes = _find_unshielded_causes(result, b, other=a)
    if not _is_rule_consistent(result, rule, a, b):
        return meaning
    reason = _REASON_BY_RULE[rule].format(others=result.with_data.table.format_names([a, *other_causes[:1]]), **names)
    if kind != "directed":
        return f"{meaning} This is because {reason}."
    if result.method in ("enes", "enes-series") and rule not in _DECISIVE_RULES:
        return f"The direction is weighed from many clues. One hint is that {reason}."
    return f"It runs this way because {reason}."


def _get_rule(result: Discovery, source: str, target: str) -> str | None:
    """Return the name of the rule that set the mark at the `target` end."""
    if result.source.design.lags and Node.parse(source).lag > Node.parse(target).lag:
        return "time"
    return result.evidence.rules.get((source, target))


def _find_unshielded_causes(result: Discovery, child: int, other: int) -> list[int]:
    """Return the nodes that have an arrowhead at `child`, and are not adjacent to `other`."""
    layers = result.with_data.layers
    causes = {*layers.find_parents(child), *layers.confounded[child].nonzero()[0].tolist()}
    return sorted(j for j in causes if j != other and not layers.adjacent[j, other])


def _is_rule_consistent(result: Discovery, rule: str, a: int, b: int) -> bool:
    """Return whether `rule` holds for a -> b in the final graph, and not only in an intermediate one."""
    layers = result.with_data.layers
    if rule == "collider":
        return bool(_find_unshielded_causes(result, b, other=a))
    if rule == "no_new_collider":
        return bool(_find_unshielded_causes(result, a, other=b))
    if rule == "no_cycle":
        dag = result.with_data.sampled_dags[0]
        return b in dag.find_descendants([child for child in dag.children[a] if child != b])
    if rule in ("double_triangle", "chain_triangle"):
        return bool((layers.adjacent[a] & layers.adjacent[b]).any())
    return True
