"""Method-specific evidence. Each kind serialises itself, so neither the pipeline nor the storage depends on any."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar, Self

from propter.core.errors import get_by_name

# A stored result identifies a kind by its key, never by an import path.
_CLASS_PATHS = {
    "separations": "methods.constraint.separations.Separations",
    "models": "methods.lingam.models.EquivalentModels",
    "process": "processes.summary.ProcessSummary",
    "survey": "surveys.measurement.Measurement",
}

LATENT_CONFOUNDER_MEASURE = "hidden cause"  # Key in `Fit.measures` of the probability that a pair is confounded.


class MethodEvidence(ABC):
    key: ClassVar[str]

    @abstractmethod
    def attach_names(self, names: list[str], order: list[str]) -> Self:
        """Return a copy for a result. `names` labels the method's variables, and `order` is the user's column order."""

    @abstractmethod
    def to_document(self) -> dict[str, Any]:
        """Return a document of JSON values and arrays."""

    @classmethod
    @abstractmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """Deserialise `document`. Raise ValueError, LookupError or TypeError if it is corrupt."""


def load_evidence_class(key: str) -> type[MethodEvidence]:
    """Import and return the class that is stored as `key`."""
    module_name, _, class_name = get_by_name("kind of evidence", key, _CLASS_PATHS).rpartition(".")
    return getattr(import_module(f"propter.{module_name}"), class_name)
