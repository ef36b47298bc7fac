"""The distribution-equivalent cyclic models of LiNG-DG, in the form that the page's script reads.

Their number is the product of the admissible row permutations of each strongly connected component, and may be too
large to list. So the page receives the permutations, and assembles a model on request.
"""

import math
from typing import Any

import numpy as np

from propter.methods.lingam.models import EquivalentModels, compute_spectral_radius, compute_weights


def serialize_models(models: EquivalentModels, columns: list[str]) -> dict[str, Any]:
    """Return the models with indices into `columns`. A model's spectral radius is the largest of its components'."""
    column_index = [columns.index(name) for name in models.names]
    equations = {
        column_index[i]: {column_index[j]: float(row[j]) for j in np.flatnonzero(row)}
        for i, row in enumerate(models.equations)
    }
    components = []
    for members, permutations in models.loops:
        block = models.equations[np.ix_(members, members)]
        components.append(
            {
                "members": [column_index[member] for member in members],
                "permutations": [[column_index[members[k]] for k in permutation] for permutation in permutations],
                "radii": compute_spectral_radius(compute_weights(block[np.array(permutations)])).tolist(),
            }
        )
    stable_count = math.prod(sum(radius < 1 for radius in component["radii"]) for component in components)
    # The counts are strings, since they can exceed the integers that JavaScript's JSON parser represents exactly.
    return {
        "equations": equations,
        "components": components,
        "count": str(models.total),
        "stableCount": str(stable_count),
    }
