"""The default method: the table "What should one use?" of Lacerda et al., with Enes for the acyclic case."""

from dataclasses import dataclass

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.options import BooleanOption
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods import load_method_class, options
from propter.methods.base import Fit, Method
from propter.preprocessing.view import SearchView
lazy from propter.methods.temporal.pretrained.method import MAX_VARIABLES
lazy from propter.preprocessing.normality import flag_gaussian, is_mostly_gaussian
lazy from propter.preprocessing.series.lag_embedding import count_variables
lazy from propter.stats.ica import fit_ica

_MIN_ENES_ROWS = 10
_MIN_SERIES_ROWS = 60  # The shortest training series of `enes-series`. On shorter ones, `dbn` makes fewer errors.


@dataclass(frozen=True)
class Auto(Method):
    """Chooses a method for the table and the question, and says why."""

    name = "auto"

    cycles: bool = BooleanOption("Allow feedback loops.")(False)
    hidden: bool = BooleanOption("Allow for latent confounders.")(False)
    min_probability: float | None = options.min_probability(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        return self.resolve(table)[0].fit(table, constraints, run)

    def resolve(self, table: SearchView) -> tuple[Method, list[Diagnostic]]:
        name, code = self._select_method(table)
        diagnostic = Diagnostic.create(code, method=name)
        settings = {"min_probability": self.min_probability} if name in ("enes", "enes-series", "dbn") else {}
        if self.min_probability is not None and not settings:
            raise InputError(
                f"min_probability={self.min_probability} needs 'enes', 'enes-series' or 'dbn'. {diagnostic}"
            )
        return load_method_class(name)(**settings), [diagnostic]

    def _select_method(self, table: SearchView) -> tuple[str, str]:
        """Return the name of the method, and the code of the diagnostic that gives the reason."""
        if self.cycles and self.hidden:
            return "fci", "method_selected_for_cycles_and_confounders"
        if self.hidden:
            return "fci", "method_selected_for_confounders"
        if self.cycles and _has_non_gaussian_noise(table):
            return "ling-dg", "method_selected_for_non_gaussian_cycles"
        if self.cycles:
            return "ccd", "method_selected_for_cycles"
        if (
            table.timeline is not None
            and table.timeline.has_lagged_nodes
            and table.column_count <= load_method_class("dbn").max_columns
        ):
            suits_network = (
                table.manipulated is None
                and table.row_count >= _MIN_SERIES_ROWS
                and count_variables(table) <= MAX_VARIABLES
            )
            return "enes-series" if suits_network else "dbn", "method_selected_for_time_series"
        if table.summary:
            return "boss", "method_selected_for_covariance_input"
        if table.median_effective_row_count < _MIN_ENES_ROWS:
            return "boss", "method_selected_for_small_sample"
        if table.column_count > load_method_class("enes").max_columns:
            return "boss" if table.column_count <= load_method_class(
                "boss"
            ).max_columns else "pc", "method_selected_for_wide_table"
        return "enes", "method_selected_by_default"


def _has_non_gaussian_noise(table: SearchView) -> bool:
    """Return whether ICA applies to `table` and finds sources that are mostly non-Gaussian."""
    is_too_wide = (
        table.row_count < 2 * table.column_count or table.column_count > load_method_class("ling-dg").max_columns
    )
    if table.summary or is_too_wide or any(column.is_discrete for column in table.columns):
        return False
    sources = fit_ica(table.centred_imputed_values, Run(), max_iterations=50).unmixing @ table.centred_imputed_values
    return not is_mostly_gaussian(flag_gaussian(sources, table, from_ica=True))
