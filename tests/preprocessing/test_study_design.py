"""Sample weights, clusters, censored times and policy columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import propter
from propter.data.options import DataOptions
from propter.data.table import CensoredTime
from propter.preprocessing.pipeline import prepare_data
from propter.stats.log_rank import compute_log_rank_scores


def simulate_follow_up(duration="t", event="e", has_fixed_end=False, row_count=600):
    rng = np.random.default_rng(0)
    dose, age = rng.integers(0, 2, row_count), rng.normal(size=row_count)
    times = np.ceil(rng.exponential(40 * np.exp(dose - 0.6 * age)))
    ends = 52 if has_fixed_end else np.ceil(rng.uniform(10, 150, row_count))
    return pd.DataFrame({"dose": dose, "age": age, duration: np.minimum(times, ends), event: 1 * (times <= ends)})


def find_pairs(data, **options):
    return prepare_data(data, DataOptions(**options)).table.roles.censored_times


def test_log_rank_scores_sum_to_the_log_rank_statistic():
    data = simulate_follow_up()
    scores = compute_log_rank_scores(data.t.to_numpy(), data.e.to_numpy(float))
    expected_count = sum(data.dose[data.t >= time].mean() for time in data.t[data.e == 1])
    assert scores[data.dose == 1].sum() == pytest.approx(expected_count - data.e[data.dose == 1].sum())
    assert stats.spearmanr(scores[data.e == 1], data.t[data.e == 1]).statistic == pytest.approx(1)


@pytest.mark.parametrize("outcome", ["t", "e"])
def test_declared_pair_is_one_node_and_survives_saving(outcome, tmp_path):
    data = simulate_follow_up()
    result = propter.discover(data, duration="t", event="e", outcome=outcome)
    assert set(result.graph.nodes) == {"dose", "age", "t"}
    assert result.knowledge.outcome == "t"
    assert np.sign(result.edges.set_index("source").weight).to_dict() == {"dose": 1, "age": -1}
    table = propter.load(result.save(tmp_path), data).source.data.table
    assert np.array_equal(table.get_values("t"), data.t)
    assert np.array_equal(table.get_events(table.find_censored_time("e")), data.e)
    with pytest.raises(propter.InputError, match="has changed"):
        propter.load(tmp_path, data.assign(e=1 - data.e))


@pytest.mark.parametrize("edges", [[("dose", "e")], [("dose", "t")], [("dose", "t"), ("dose", "e"), ("t", "e")]])
def test_given_graph_may_name_either_column(edges):
    result = propter.fit(simulate_follow_up(), propter.Graph(edges), duration="t", event="e")
    assert result.graph == propter.Graph([("dose", "t")])


def test_knowledge_of_the_event_replaces_that_of_the_duration():
    knowledge = propter.Knowledge(tiers=[["x", "t"], ["e"]], fixed=["t"], forbidden=[("e", "t"), ("e", "x")])
    assert knowledge.merge_column("e", "t") == propter.Knowledge(tiers=[["x"], ["t"]], forbidden=[("t", "x")])


@pytest.mark.parametrize(
    ("levels", "event"), [((1, 2), "e"), (("Alive", "Dead"), "e"), ((False, True), "e"), ((1, 0), "e=0")]
)
def test_event_codings(levels, event):
    data = simulate_follow_up()
    table = prepare_data(data.assign(e=np.take(levels, data.e)), DataOptions(duration="t", event=event)).table
    assert np.array_equal(table.get_events(table.find_censored_time("t")), data.e)


@pytest.mark.parametrize(
    ("duration", "event", "has_fixed_end", "is_pair"),
    [
        ("week", "arrest", True, True),
        ("time", "status", False, True),
        ("OS_MONTHS", "OS_STATUS", False, True),
        ("dtime", "death", False, True),
        ("TimeToRecurrence", "Recurrence", False, True),
        ("week", "arrest", False, False),
        ("response_time", "status", False, False),
        ("time", "marital_status", False, False),
        ("cycle_time", "pump_ok", True, False),
        ("score", "flawed", True, False),
    ],
)
def test_pair_inference(duration, event, has_fixed_end, is_pair):
    data = simulate_follow_up(duration, event, has_fixed_end)
    assert find_pairs(data) == (CensoredTime(duration, event, 1),) * is_pair
    assert not find_pairs(data, types={event: "binary"})


def test_clock_is_not_a_duration():
    data = simulate_follow_up("time", "event")
    assert not find_pairs(data.assign(time=np.arange(600) % 50))
    assert not find_pairs(data.assign(time=data.time + 1.7e9))


def test_ambiguous_coding_is_reported_and_not_merged():
    prepared = prepare_data(simulate_follow_up("time", "cens"), DataOptions())
    assert "cens" in prepared.nodes
    assert "event_coding_ambiguous" in [diagnostic.code for diagnostic in prepared.diagnostics]


def test_graph_that_names_both_columns_keeps_them_apart_after_loading(tmp_path):
    data = simulate_follow_up("time", "status")
    result = propter.fit(data, propter.Graph([("time", "status")]))
    assert set(propter.load(result.save(tmp_path), data).source.data.nodes) == {"time", "status"}


def test_weights_and_clusters_stay_aligned_and_are_not_variables():
    data = simulate_follow_up().assign(w=np.arange(600) % 4, site=np.arange(600) % 7, village=np.arange(600) % 30)
    table = prepare_data(data, DataOptions(sample_weight="w", cluster="village", group="site")).table
    assert table.names == ["dose", "age", "t", "e"]
    assert sorted(table.index) == data.index[data.w > 0].tolist()
    assert np.array_equal(table.roles.sample_weight, data.w[table.index])
    (cluster,) = table.roles.clusters
    assert np.array_equal(np.array(cluster.labels, int)[cluster.codes], data.village[table.index])


def test_cluster_column_in_the_graph_remains_a_variable():
    data = simulate_follow_up().assign(site=np.arange(600) % 7)
    table = propter.fit(data, propter.Graph([("site", "age")]), cluster="site").source.data.table
    assert table.names == ["age", "site"]
    assert table.roles.clusters[0].name == "site"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"duration": "t"}, "together"),
        ({"duration": "t", "event": "t"}, "another role"),
        ({"duration": "age", "event": "e"}, "at least 0"),
        ({"duration": "t", "event": "e=7"}, "marks an event"),
        ({"duration": "t", "event": "ee"}, "'ee'"),
        ({"sample_weight": "age"}, "at least 0"),
        ({"cluster": "vilage"}, "'vilage'"),
    ],
)
def test_invalid_design_raises_input_error(options, message):
    with pytest.raises(propter.InputError, match=message):
        propter.discover(simulate_follow_up(), **options)


@pytest.mark.parametrize("unit_count", [3, 8])
def test_policy_in_a_long_panel_is_not_removed_as_a_level_shift(unit_count):
    unit, step = np.divmod(np.arange(unit_count * 100), 100)
    policy = 1 * ((unit > 0) & (step >= 20 + 8 * unit))
    y = 2 * policy + np.random.default_rng(0).normal(size=len(unit))
    data = pd.DataFrame({"unit": unit, "step": step, "policy": policy, "y": y})
    result = propter.discover(data, group="unit", time="step", outcome="y")
    assert "level_shifts_removed" not in [diagnostic.code for diagnostic in result.diagnostics]
    assert "policy" in result.summary.parents("y")
