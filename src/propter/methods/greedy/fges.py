"""Fast greedy equivalence search (FGES)."""

from dataclasses import dataclass
from typing import ClassVar

from propter.core.errors import InputError
from propter.core.options import ChoiceOption
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import convert_adjacency_to_marks
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.greedy.equivalence_search import search_equivalence_classes
from propter.methods.greedy.search import SCHEDULES
from propter.preprocessing.view import SearchView
from propter.scores import UserScore, build_score


@dataclass(frozen=True)
class Fges(Method):
    """Adds, removes and by default reverses edges greedily, between equivalence classes (Ramsey et al. 2017)."""

    name = "fges"
    assumptions = ("no hidden causes", "no feedback")
    grid: ClassVar = {"penalty": (0.5, 1, 1.5, 2, 3, 4, 8)}
    uses_experiments = True

    score: str | UserScore | None = options.score(None)
    penalty: float | None = options.penalty(None)
    schedule: str = ChoiceOption(
        "'ges' inserts, then deletes. 'xges' prefers to delete, then to reverse, and reaches better optima.",
        choices=tuple(SCHEDULES),
    )("xges")

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        score = build_score(table, self.score, self.penalty)
        if not score.is_score_equivalent:
            raise InputError(
                f"score={self.score!r} is not score-equivalent: it distinguishes Markov equivalent graphs, "
                "so it needs 'boss', not 'fges'."
            )
        return search_equivalence_classes(
            convert_adjacency_to_marks(constraints.required), table, score, constraints, self.schedule, run
        )
