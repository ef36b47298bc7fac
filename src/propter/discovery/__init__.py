"""From a table to a graph: the pipeline, resampling, model checks and explanations."""
