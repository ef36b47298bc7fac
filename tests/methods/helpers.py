import numpy as np

import propter


def compute_mean_metric(method, metric, seed_count=4, options=None, **simulation_options):
    """Return the mean of `metric` over simulated tables."""
    simulations = (propter.simulate(seed=seed, **simulation_options) for seed in range(seed_count))
    scores = (propter.evaluate(propter.discover(data, method, **options or {}), truth) for data, truth in simulations)
    return np.mean([getattr(score, metric) for score in scores])


def get_diagnostic_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]
