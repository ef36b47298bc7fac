"""Aliases of the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The precision is unspecified: Numba and NumPy promote dtypes in ways that a type checker cannot follow.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]
