import propter
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.methods.order.search import search_orders
from propter.preprocessing.pipeline import prepare_data


def prepare_view(data, **options):
    return prepare_data(data, DataOptions(prepare=False, **options)).view


def simulate_discrete_data(node_count, row_count):
    return propter.simulate(node_count, row_count, degree=3, mechanism="discrete", standardize=False, seed=0).data


def run_order_search(table, score):
    return search_orders(table, score, Constraints(propter.Knowledge(), table.names), Run(), 2)
