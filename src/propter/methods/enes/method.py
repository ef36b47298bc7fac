"""The Enes method: compute the features, run the network, and decode its probabilities."""

from dataclasses import dataclass
from typing import ClassVar

from propter.core.files import FilePath
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW, NONE
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.decoding import apply_constraints, decode_with_rules, orient_implied_edges
from propter.methods.enes.calibration import calibrate_prediction
from propter.methods.enes.confounding import PairStates
from propter.methods.enes.model import TrainedNetwork, load_pretrained_network
from propter.methods.enes.paper import fit_paper_form
from propter.methods.enes.prediction import EdgePrediction, predict_edges
from propter.methods.evidence import LATENT_CONFOUNDER_MEASURE
from propter.methods.name_prior import apply_name_prior
from propter.preprocessing.view import SearchView
from propter.stats.special import compute_logistic


@dataclass(frozen=True)
class Enes(Method):
    """A network, pretrained on simulations, that weighs the evidence of many searches (Kafantaris 2026)."""

    name = "enes"
    assumptions = ("no feedback", "few hidden causes", "mechanisms like those in its training")
    grid: ClassVar = {"min_probability": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)}
    late_options = ("min_probability",)
    uses_experiments = True
    weighs_outcome = True
    max_columns = 2000

    min_probability: float | None = options.min_probability(None)
    weights: FilePath | None = options.weights(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        table.require_rows(repr(self.name))
        if self.weights is not None and (network := TrainedNetwork.load(self.weights)).is_paper_form:
            return fit_paper_form(network, table, constraints, self.min_probability)
        prediction = run.shared(self.costly_part, lambda: self._predict_edges(table, constraints, run))
        states = PairStates.from_prediction(prediction, constraints)
        is_direct, is_confounded = states.select_edges(self.min_probability)
        probabilities, rules, notes = apply_name_prior(
            states.direct * compute_logistic(prediction.direction_log_odds), prediction.rules, table, constraints
        )
        probabilities = apply_constraints(probabilities, constraints)
        fit = decode_with_rules(probabilities, rules, constraints, self.min_probability, is_direct)
        orient_implied_edges(fit)
        fit.marks[is_confounded & (fit.marks == NONE)] = ARROW
        fit.measures = {"nonlinear expert": prediction.gate, LATENT_CONFOUNDER_MEASURE: states.any_confounder}
        fit.notes = [*prediction.diagnostics, *notes]
        return fit

    def _predict_edges(self, table: SearchView, constraints: Constraints, run: Run) -> EdgePrediction:
        if self.weights is None:  # The calibration was fitted for the shipped weights only.
            return calibrate_prediction(predict_edges(load_pretrained_network(), table, constraints, run))
        return predict_edges(TrainedNetwork.load(self.weights), table, constraints, run)
