"""The hyperparameters that several methods share, declared once so that each has one meaning."""

from propter.core.options import AnyOption, ChoiceOption, IntegerOption, NumberOption
from propter.independence import TESTS
from propter.scores import SCORES

# The grid of Machlanski, Samothrakis and Clarke (2024) for significance levels, cut-offs and thresholds.
STUDY_GRID = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)

alpha = NumberOption(
    "The significance level of each test. By default it is lower on small or wide tables.", 1e-300, 0.999
)
test = ChoiceOption(
    "The independence test, by name or as a function. By default it suits the columns.",
    tuple(TESTS),
    allows_callable=True,
)
score = ChoiceOption(
    "The score, by name or as a function. By default it suits the columns.", tuple(SCORES), allows_callable=True
)
penalty = NumberOption(
    "The penalty per parameter, in multiples of log n. By default 2 to 4; more on small or wide tables."
)
restarts = IntegerOption("The number of restarts from a perturbed order.")
iterations = IntegerOption("The maximum number of optimiser iterations.", 1)
depth = IntegerOption("The maximum size of a conditioning set.")
l1 = NumberOption("The weight of the sparsity penalty.")
threshold = NumberOption("The minimum absolute weight of an edge.")
min_probability = NumberOption("The minimum probability of an edge.", 0, 1)
loss = ChoiceOption(
    "By default the likelihood, with a scale for each noise; if units are kept, the published least squares.",
    ("likelihood", "squares"),
)


def is_least_squares_loss(loss: str | None, keeps_units: bool) -> bool:
    """Return whether the option `loss` resolves to the published least-squares loss."""
    return loss == "squares" or (loss is None and keeps_units)


weights = AnyOption("A file from `propter train`, in place of the shipped weights; for 'enes', also 'paper'.")
