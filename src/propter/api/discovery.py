"""`propter.discover`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from propter.api.options import Keywords, split_options
from propter.api.result import Result
from propter.api.supervision import run_supervised
from propter.core.diagnostics import Diagnostic
from propter.core.files import FilePath
from propter.core.options import check_integer
from propter.core.run import Run
from propter.data.options import DATA_OPTIONS
from propter.discovery.knowledge_input import KnowledgeInput
from propter.discovery.pipeline import DiscoveryProblem
from propter.graph.knowledge import Knowledge
from propter.methods import make_method
from propter.methods.base import Method
from propter.methods.evidence import LATENT_CONFOUNDER_MEASURE
lazy from propter.discovery.resampling import estimate_edge_frequencies


def discover(
    data: Any,
    method: str | Method = "auto",
    *,
    outcome: str | None = None,
    fixed: Sequence[str] = (),
    final: Sequence[str] = (),
    randomized: Sequence[str] = (),
    knowledge: Knowledge | FilePath | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    time_limit: float | None = None,
    resamples: int = 0,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Unpack[Keywords],
) -> Result:
    """Find the causal graph behind a table.

    Args:
        data: a pandas or polars frame, an Arrow table, an array, a `Covariance`, or a file's path.
        method: a name from `propter methods`, or a `Method`.
        outcome: a column that edges very likely point into. Clear evidence overrides this prior.
        fixed: columns that no other column causes, such as age.
        final: columns that cause no other column, such as death.
        randomized: columns that were assigned at random, and so have no cause, observed or latent.
        knowledge: a `Knowledge`, or the path of a file of it.
        seed: the seed of every random number generator.
        n_jobs: threads to use; -1 is every core. It never changes the result.
        time_limit: seconds after which the best graph so far is returned, with a diagnostic.
        resamples: refit on this many subsamples of half of the rows, and give each edge's frequency as its probability.
        scheduler: the address of a Dask scheduler on which to run the resamples.
        progress: show a bar on a terminal or in a notebook once the work takes over a second.

    Keyword Args:
        columns, ignore: use only these columns, or leave these out.
        types: a type for each column whose type is inferred wrongly.
        missing: numbers or words that stand for a missing value, in every column or as a mapping by column.
        group: one or more columns of batches, subjects or sites, whose fixed effects are removed.
        time: a column of times. The rows are then a series, or one for each group.
        lags: the maximum lag, in time steps. With `time` the default is "auto"; 0 only orders the rows.
        metric_column, value_column: the columns that name each row's metric and hold its value, in a long table.
            They are found if they are unambiguous.
        targets: a column that lists the variables set by intervention in each row.
        sample_weight: a column of sampling weights, which effects and what-ifs use.
        cluster: one or more columns of clusters of dependent rows. It changes standard errors only.
        duration, event: a follow-up time and its event indicator, which form one right-censored variable.
        descriptions: what each column means, as a mapping or as the path of a data dictionary.
        use_names: False ignores names, descriptions and category labels, so that the values alone decide.
        wild, ranks, dependent: False turns off the correction for outliers, for skew, or for autocorrelation.
        prepare: False takes the table as it is, with no preprocessing.
        standardize: False keeps the table's units, for the methods that depend on them.
        decimal, day_first, encoding, header, sheet: the format of a file, where it is ambiguous.
        cycles, hidden: allow for feedback loops, or for latent confounders.
        **options: the method's hyperparameters, such as `alpha` or `penalty`. `propter methods NAME` lists them.

    Returns:
        A `Result`: the graph and its edge probabilities, with methods for explanations and effects.

    Raises:
        InputError: if the data, the knowledge or an option cannot be used.

    Example:
        >>> import propter
        >>> truth = propter.Graph([("dose", "level"), ("level", "relief")])
        >>> propter.discover(propter.simulate(graph=truth).data, randomized=["dose"], outcome="relief").graph == truth
        True
    """
    data_options, method_options = split_options(options)
    configured_method = make_method(method, method_options, extra_suggestions=DATA_OPTIONS)
    knowledge_input = KnowledgeInput(
        knowledge, Knowledge(fixed=fixed, final=final, randomized=randomized, outcome=outcome)
    )
    check_integer("resamples", resamples)

    def run_discovery(run: Run) -> Result:
        problem = DiscoveryProblem.from_data(data, data_options, knowledge_input, run)
        resolved_method, fit = problem.fit(configured_method, run)
        if resamples:
            fit.probabilities = estimate_edge_frequencies(problem, resolved_method, resamples, run, scheduler)
            fit.measures.pop(LATENT_CONFOUNDER_MEASURE, None)
            fit.notes.append(Diagnostic.create("probabilities_from_subsamples", resample_count=resamples))
        return Result.from_discovery(replace(problem.build_discovery(resolved_method, fit, run), resamples=resamples))

    return run_supervised(run_discovery, seed, n_jobs, time_limit, progress)
