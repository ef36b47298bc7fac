"""Background knowledge as the user passed it. A knowledge file can be parsed only once the columns are known."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike

from propter.core.errors import InputError
from propter.core.files import FilePath
from propter.graph.knowledge import Knowledge
from propter.preprocessing.audit import ProtectedColumns


@dataclass(frozen=True)
class KnowledgeInput:
    """`roles` holds the fixed, final, randomized and outcome columns that were passed as separate arguments."""

    knowledge: Knowledge | FilePath | None = None
    roles: Knowledge = field(default_factory=Knowledge)

    def __post_init__(self) -> None:
        if not isinstance(self.knowledge, Knowledge | str | PathLike | None):
            raise InputError(
                f"knowledge= must be a propter.Knowledge or a file's path, not {type(self.knowledge).__name__}."
            )

    def resolve(self, columns: Sequence[str]) -> Knowledge:
        """Return the combined knowledge, with its names validated against `columns`."""
        knowledge = self._read(columns)
        knowledge.check_names(columns)
        return knowledge

    def get_protected_columns(self, columns: Sequence[str]) -> ProtectedColumns:
        """Return the columns that preprocessing must not exclude."""
        knowledge = self._read(columns)
        essential = [*(name for pair in knowledge.required for name in pair), *knowledge.randomized, knowledge.outcome]
        return ProtectedColumns({name for name in essential if name is not None}, set(knowledge.names))

    def _read(self, columns: Sequence[str]) -> Knowledge:
        if self.knowledge is None:
            return self.roles
        if isinstance(self.knowledge, Knowledge):
            return self.knowledge.joined(self.roles)
        return Knowledge.read(self.knowledge, columns).joined(self.roles)
