"""The selected lags and step size. A saved result stores them, so that it loads with the same nodes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LagStructure:
    """How a table's variables are expanded into lagged nodes.

    Attributes:
        lags: the lags, besides 0, at which each variable is a node.
        step: the time between consecutive rows of a series, in the units of `Roles.time`; None if a step is a row.
    """

    lags: tuple[int, ...] = ()
    step: float | None = None
