"""The frame that `Result.drivers` returns."""

from typing import Any, ClassVar, Self

import pandas as pd

from propter.core import notebook
from propter.core.extras import require_extra
lazy from propter.effects.plots import plot_drivers
lazy from propter.report.answers import describe_driver_caveats, describe_driver_target


class Drivers(pd.DataFrame):  # type: ignore[misc]
    """The possible causes of `outcome`, ranked. A slice of it is a plain frame."""

    _metadata: ClassVar = ["outcome"]
    outcome: str

    @classmethod
    def from_ranking(cls, ranking: pd.DataFrame, outcome: str) -> Self:
        drivers = cls(ranking.drop(columns="details"))
        drivers.outcome, drivers.attrs = outcome, dict(ranking.attrs)
        return drivers

    def plot(self, axes: Any = None) -> Any:
        """Draw each effect with its 95% interval, and return the Matplotlib axes. Needs the extra `plot`."""
        require_extra("plot", "Drivers.plot")
        return plot_drivers(self, axes)

    def _repr_html_(self) -> str:
        return notebook.render_output(
            notebook.render_text(describe_driver_target(self, self.outcome)),
            notebook.render_plot(self.plot, "Effects with their 95% intervals") if self.effect.notna().any() else "",
            notebook.render_table(self),
            *map(notebook.render_text, describe_driver_caveats(self, self.outcome)),
        )
