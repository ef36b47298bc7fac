"""How well the items measure their constructs, as plain data that is stored with the result."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from propter.core.diagnostics import Diagnostic
from propter.methods.evidence import MethodEvidence

_MIN_RELIABILITY, _MAX_CONSTRUCT_CORRELATION = 0.6, 0.85
_MAX_EXPLAINED_VARIANCE = 0.97
_MIN_CFI, _MAX_RMSEA, _ALPHA = 0.9, 0.08, 0.01


@dataclass(frozen=True)
class Measurement(MethodEvidence):
    """The constructs, and every other column as one with a single item.

    Attributes:
        loadings: for each construct, each item's correlation with it. A negative one is reverse-keyed.
        reliabilities: the fraction of the variance of each construct's score that is not error.
        correlation: among the constructs, in the order of `loadings`, corrected for that error.
        command: the command line that reproduces the result.
        fit_indices: those of the structural equation model on the result's graph.
        measurement_fit_indices: those of the factor analysis alone, in which all constructs are free to correlate.
        explained_variances: each construct's R², given its parents.
    """

    key: ClassVar[str] = "survey"

    loadings: dict[str, dict[str, float]]
    reliabilities: dict[str, float]
    correlation: list[list[float]]
    command: str = ""
    fit_indices: dict[str, float] = field(default_factory=dict)
    measurement_fit_indices: dict[str, float] = field(default_factory=dict)
    explained_variances: dict[str, float] = field(default_factory=dict)

    @property
    def constructs(self) -> dict[str, list[str]]:
        return {name: list(items) for name, items in self.loadings.items() if len(items) > 1}

    @property
    def diagnostics(self) -> Iterator[Diagnostic]:
        names, constructs = list(self.loadings), self.constructs
        if not constructs:
            return
        yield Diagnostic.create("measurement_error_corrected", constructs)
        if _is_poor_fit(self.measurement_fit_indices):
            yield Diagnostic.create("measurement_model_misfit", (), **self.measurement_fit_indices)
        elif _is_poor_fit(self.fit_indices):
            yield Diagnostic.create("structural_model_misfit", (), **self.fit_indices)
        if determined := [name for name in constructs if self.explained_variances[name] > _MAX_EXPLAINED_VARIANCE]:
            yield Diagnostic.create("construct_determined_by_parents", determined)
        if reverse_keyed := [item for items in self.loadings.values() for item in items if items[item] < 0]:
            yield Diagnostic.create("reverse_keyed_items", reverse_keyed)
        if unreliable := [name for name in names if self.reliabilities[name] < _MIN_RELIABILITY]:
            yield Diagnostic.create("low_reliability", unreliable)
        for a, b in np.argwhere(np.triu(np.abs(self.correlation) > _MAX_CONSTRUCT_CORRELATION, 1)):
            if names[a] in constructs and names[b] in constructs:
                pair, correlation = [names[a], names[b]], self.correlation[a][b]
                yield Diagnostic.create("low_discriminant_validity", pair, correlation=correlation)

    def describe_fit(self) -> str:
        if not (indices := self.fit_indices):
            return ""
        return (
            f"The model fits {'poorly' if _is_poor_fit(indices) else 'acceptably'}: CFI {indices['cfi']:.3f}, RMSEA "
            f"{indices['rmsea']:.3f}, chi-square {indices['chi_square']:.1f} on {indices['degrees_of_freedom']} "
            "degrees of freedom."
            if indices["degrees_of_freedom"]
            else "The model is saturated, so its fit cannot be tested."
        )

    def compute_error_inflation(self, cause: str, outcome: str, adjustment: Sequence[str]) -> float:
        """Return the factor by which measurement error inflates the standard error of a slope."""
        names = list(self.loadings)
        indices = [names.index(name) for name in (cause, *adjustment, outcome) if name in names]
        if cause not in names or outcome not in names:
            return float(min(self.reliabilities.get(name, 1) for name in (cause, outcome)) ** -0.5)
        correlation = np.array(self.correlation)[np.ix_(indices, indices)]
        error_variances = np.array([1 / self.reliabilities[names[j]] - 1 for j in indices])
        inverse = np.linalg.inv(correlation[:-1, :-1])
        slopes = inverse @ correlation[:-1, -1]
        residual_variance = correlation[-1, -1] - slopes @ correlation[:-1, -1]
        residual_inflation = 1 + (error_variances[-1] + slopes**2 @ error_variances[:-1]) / residual_variance
        return float(np.sqrt(residual_inflation * (1 + inverse[0] ** 2 @ error_variances[:-1] / inverse[0, 0])))

    def attach_names(self, names: list[str], order: list[str]) -> Self:
        return self

    def to_document(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        return cls(**document)


def _is_poor_fit(indices: dict[str, float]) -> bool:
    """Return whether the misfit is both beyond chance and beyond the conventional limit of CFI or RMSEA."""
    return indices["p_value"] < _ALPHA and (indices["cfi"] < _MIN_CFI or indices["rmsea"] > _MAX_RMSEA)
