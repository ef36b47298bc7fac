"""Saved files hold no record of any one row. Canary values are searched for in every file."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import propter
from propter.report.privacy import MIN_CELL_SIZE, deidentify_process, is_identifier

DERIVED_TABLES = {"cases.csv", "scores.csv"}


def find_files_containing(output_directory, canary):
    return {path.name for path in output_directory.iterdir() if canary.encode() in path.read_bytes()}


def read_page_data(output_directory):
    page = (output_directory / "report.html").read_text("utf-8")
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', page)[1])


def simulate_staff(row_count=240):
    rng = np.random.default_rng(0)
    age, region = rng.uniform(20, 65, row_count), rng.choice(["north", "south", "west"], row_count)
    salary = 900 * age + 9000 * (region == "north") + rng.normal(0, 3000, row_count)
    return pd.DataFrame({"age": age, "region": region, "salary": salary})


@pytest.mark.parametrize(
    ("column_name", "template", "canary"),
    [("contact", "p{}@canary.example", "@canary"), ("x", "canary{}", "canary"), ("badge", "7391{:02}", "7391")],
)
def test_repeated_identifier_is_in_no_file(column_name, template, canary, tmp_path):
    data, person = simulate_staff(), np.random.default_rng(1).permutation(240) % 12
    data = data.assign(**{column_name: [*map(template.format, person)]}, salary=data.salary + 9000 * (person % 5))
    data.to_csv(path := tmp_path / "staff.csv", index=False)
    graph = propter.Graph([(column_name, "salary"), ("age", "salary"), ("region", "salary")])
    result = propter.fit(path, graph, types={column_name: "category"})
    output_directory = result.save(tmp_path / "default", outcome="salary")
    label_pattern = re.compile("|".join(rf"\b{label}\b(?!\.\d)" for label in data[column_name].unique()))
    assert not any(label_pattern.search(file.read_text("utf-8")) for file in output_directory.iterdir())
    assert "report.html" in find_files_containing(output_directory, "north")
    assert column_name not in read_page_data(output_directory)["binned"]["axes"]
    assert canary in propter.load(output_directory).explain(column_name, "salary")
    assert "report.html" in find_files_containing(result.save(tmp_path / "rows", include_rows=True), canary)


def test_rare_level_index_label_and_group_label_are_in_no_file(tmp_path):
    data = simulate_staff().astype({"age": object}).rename(index="canary-index-{}".format)
    data.iloc[:2, 1:] = "canary-island", 400_000
    data.iloc[7, 0] = "canary-word"
    data["site"] = [f"canary-site-{row % 4}" for row in range(len(data))]
    result = propter.discover(data, "boss", group="site", fixed=["age", "region"], outcome="salary")
    assert find_files_containing(result.save(tmp_path), "canary") == set()


def test_plots_hold_no_small_cell_and_ignore_extreme_rows(tmp_path):
    def save_plots(maximum_salary):
        data = simulate_staff(120)
        data.loc[data.salary.idxmax(), "salary"] = maximum_salary
        page_data = read_page_data(propter.fit(data, propter.Graph([("age", "salary")])).save(tmp_path))
        assert page_data["samples"] == {}
        return page_data["binned"]

    plots = save_plots(187_654)
    assert plots == save_plots(912_345)
    (pair,) = plots["pairs"]
    assert min(count for column in pair["counts"] for count in column if count) >= MIN_CELL_SIZE
    assert pair["means"] == sorted(set(pair["means"]))


def test_cell_of_one_repeated_person_is_suppressed(tmp_path):
    data = simulate_staff(12).loc[np.arange(120) % 12].reset_index(drop=True)
    data = data.assign(employee=[f"e{row % 12}" for row in range(120)], salary=data.salary + np.arange(120))
    graph = propter.Graph([("age", "salary"), ("employee", "salary")])
    result = propter.fit(data, graph, types={"age": "continuous"})
    (pair,) = read_page_data(result.save(tmp_path))["binned"]["pairs"]
    assert all(count == 0 or count >= 10 * MIN_CELL_SIZE for column in pair["counts"] for count in column)


@pytest.mark.parametrize(
    ("column_name", "labels", "expected"),
    [
        ("approvedBy", ["kim", "lee"], True),
        ("Patient_ID", ["a", "b", "c"], True),
        ("x", ["Ada Lovelace", "Turing, Alan", "Émilie Châtelet"], True),
        ("x", ["P0001", "P0002", "P0003"], True),
        ("drug name", ["placebo", "aspirin"], False),
        ("customer segment", ["new", "returning", "lapsed"], False),
        ("region", ["North East", "South West", "New England"], False),
        ("employee", ["no", "yes"], False),
    ],
)
def test_identifier_is_recognized_by_name_or_labels(column_name, labels, expected):
    assert is_identifier(column_name, labels, row_count=1000) == expected


def test_process_files_name_no_resource_case_or_rare_step(tmp_path):
    rng, events = np.random.default_rng(0), []
    for case in range(300):
        clerk, time = rng.integers(4), pd.Timestamp("2025-01-01") + pd.Timedelta(hours=7 * case)
        for activity in ["open", "review", "canary step", "close"]:
            time += pd.Timedelta(hours=rng.uniform(1, 3) + 6 * (activity == "review" and clerk == 0))
            if activity != "canary step" or case == 9:
                events.append((f"canary-case-{case}", activity, time, f"canary{clerk}"))
    result = propter.process(pd.DataFrame(events, columns=["case", "activity", "timestamp", "resource"]), method="boss")
    assert "canary0" in result.findings.subject.tolist()
    output_directory = result.save(tmp_path / "default")
    assert find_files_containing(output_directory, "canary") <= DERIVED_TABLES
    loaded = propter.load(output_directory)
    assert loaded == result
    assert loaded.process == deidentify_process(loaded.process)
    assert "person 1" in loaded.findings.subject.tolist()
    assert loaded.time.hours.sum() == pytest.approx(result.time.hours.sum())
    assert "findings.csv" in find_files_containing(result.save(tmp_path / "rows", include_rows=True), "canary0")


def test_survey_names_respondents_only_in_scores(tmp_path):
    rng = np.random.default_rng(0)
    respondent, trust = rng.permutation(240) % 12, rng.normal(size=240)
    items = {f"trust{number}": trust + respondent % 3 + rng.normal(size=240) for number in (1, 2, 3)}
    data = pd.DataFrame(items).assign(email=[f"p{index}@canary.example" for index in respondent], spend=trust)
    output_directory = propter.survey(data, resamples=0).save(tmp_path, outcome="trust")
    assert find_files_containing(output_directory, "canary") <= DERIVED_TABLES


def test_include_rows_flag_embeds_rows(cli, tmp_path):
    simulate_staff().to_csv(path := tmp_path / "staff.csv", index=False)
    assert cli("discover", path, "--method", "boss", "--out", tmp_path / "rows", "--include-rows")[0] == 0
    assert len(read_page_data(tmp_path / "rows")["samples"]["age"]["positions"]) == 240


def test_lagged_identifier_is_in_no_file(tmp_path):
    rng = np.random.default_rng(0)
    operator = rng.integers(3, size=400)
    data = pd.DataFrame({"operator": [f"canary{index}" for index in operator], "load": rng.normal(size=400)})
    data["defects"] = 3 * np.roll(operator == 1, 1) + data.load + rng.normal(size=400)
    result = propter.discover(data, "boss", lags=1)
    assert "canary" in result.explain("operator", "defects")
    assert find_files_containing(result.save(tmp_path, outcome="defects"), "canary") == set()
