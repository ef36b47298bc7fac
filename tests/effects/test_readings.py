import propter
from propter.effects.covariates import Strategy
from propter.effects.estimand import Estimand
from propter.effects.identification import Route
from propter.effects.population import select_population
from propter.effects.readings import estimate_readings, group_readings, list_possibilities
from propter.effects.study import Study


def test_possibilities_with_different_effects_have_different_conditions():
    graph = propter.Graph(["at", "ay", "bt", "by", "ty"])
    data = propter.simulate(graph=graph).data
    data = data.assign(t=(t := data.a + data.b + data.t / 10), y=data.y / 10 + t + 3 * data.a + 6 * data.b)
    study = Study(propter.fit(data, graph), Estimand("t", "y"))
    strategies = [
        Strategy(Route.ADJUSTMENT, study.get_nodes("adjust", names))._replace(
            probability=probability, decisive=study.get_nodes("adjust", ["a"])
        )
        for names, probability in [([], 0.5), (["a"], 0.3), (["a", "b"], 0.2)]
    ]
    readings = estimate_readings(study, strategies, select_population(study.table, None))
    assert [possibility.condition for possibility in list_possibilities(study, group_readings(readings))] == [
        "'a' is not determined before 't'",
        "'a' is determined before 't' and 'b' is not adjusted for",
        "'a' is determined before 't' and 'b' is adjusted for",
    ]
