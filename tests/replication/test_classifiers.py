from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from ckd_core.evaluation.classification import Tested
from ckd_core.replication.classifiers import at_youden, learners_compared, subgroup_table
from ckd_core.replication.results import CellResult
from ckd_core.reports.disclosure import EXACT, Disclosure
from ckd_core.reports.document import Chart
from ckd_core.statistics.discrimination import auc_interval, bootstrap_auc
from ckd_core.statistics.flagging import Flagging
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.studies.files import load_study
from ckd_core.studies.horizons import TWO_YEARS

DAYS = TWO_YEARS.days


def cohort(size, seed):
    """With tied risks, tied days, censoring and death."""
    random = np.random.default_rng(seed)
    risk = random.beta(1, 4, size).round(2).clip(0.01)
    times = np.ceil(random.exponential([np.full(size, 2000), 500 / risk, np.full(size, 3000)]) / 30) * 30
    return risk, FollowUp(times.min(axis=0), times.argmin(axis=0))


def made_up(size=2000):
    random = np.random.default_rng(2)
    columns = {"ckd_stage": [np.nan, 0, 2, 3, 4], "age": [59, 60], "male": [0, 1]}
    patients = pd.DataFrame({name: random.choice(values, size) for name, values in columns.items()})
    return Tested(
        *cohort(size, 0), *cohort(2000, 1), patients.assign(patient_id=[f"{size}-{row}" for row in range(size)])
    )


def test_measures_agree_with_scikit_learn_at_the_training_threshold():
    tested = made_up()
    had, weights = (f(tested.training_follow_up, DAYS) for f in (FollowUp.event_by, censoring_weights))
    _, caught, cutoffs = metrics.roc_curve(had, tested.training_risk, sample_weight=weights, drop_intermediate=False)
    flagged = tested.risk >= cutoffs[caught >= 0.7][0]
    had, weights = tested.follow_up.event_by(DAYS), censoring_weights(tested.follow_up, DAYS)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(had, flagged, sample_weight=weights)
    top = tested.risk >= np.sort(tested.risk)[-100]
    expected = {
        "C (95% interval)": metrics.roc_auc_score(had, tested.risk, sample_weight=weights),
        "Precision-recall area": metrics.average_precision_score(had, tested.risk, sample_weight=weights),
        "PPV in the top 5%": np.average(had[top], weights=weights[top]),
        **dict(zip(["Specificity", "Sensitivity", "NPV", "PPV", "F1"], [*recall, *precision, f1[1]], strict=True)),
    }
    ranking, rates, *charts = learners_compared({"A": tested}, TWO_YEARS)
    row = {**ranking.rows.iloc[0], **rates.rows.iloc[0]}
    assert {name: row[name][:5] for name in expected} == {name: f"{value:.3f}" for name, value in expected.items()}
    assert len(charts) == 2


def test_exactly_seven_in_ten_is_enough():
    flagging = Flagging.of(np.arange(1, 11) / 10, FollowUp.yes_no(np.ones(10, dtype=bool)), 1)
    assert flagging.cutoff_catching(0.7) == 0.4


def test_the_bootstrap_interval_is_close_to_delongs():
    assert bootstrap_auc(*cohort(2000, 0), DAYS) == pytest.approx(auc_interval(*cohort(2000, 0), DAYS), abs=0.005)


def test_subgroups_hold_everyone_once_and_say_too_few():
    tested = made_up()
    rows = subgroup_table(tested, TWO_YEARS).rows.set_index("Subgroup")
    assert rows["Patients"].astype(int).sum() == 2000
    assert int(rows.loc["Stage 3-4, 60 or more, male", "Patients"]) == len(
        tested.patients.query("ckd_stage >= 3 and age == 60 and male == 1")
    )
    unstaged = replace(tested, patients=tested.patients.drop(columns="ckd_stage"))
    rows = subgroup_table(unstaged, TWO_YEARS).rows
    assert list(rows["PPV"] == "too few") == [True] * 8 + [False]


def test_exports_hide_small_counts_and_curves():
    parts = list(learners_compared({"Large": made_up(), "Small": made_up(20)}, TWO_YEARS, Disclosure()))
    large, small = parts[0].rows.to_dict("records")
    assert (large["Patients"], large["PPV in the top 1%"], small["Events"]) == ("2,000", "*", "*")
    assert not any(isinstance(part, Chart) for part in parts)
    events = subgroup_table(made_up(600), TWO_YEARS, Disclosure()).rows["Events"]
    assert "*" in set(events)
    assert all(cell == "*" or int(cell) > 10 for cell in events)


def test_a_confusion_matrix_is_hidden_where_it_differs_from_another_by_a_few_patients():
    study, tested = load_study("temporal-onset").with_horizons((TWO_YEARS,)), made_up()
    experiment = next(each for each in study.experiments if each.report == "classifiers")
    lowered = tested.risk.copy()
    lowered[np.argsort(-lowered)[:3]] = 0.01
    results = [
        CellResult(replace(cell, study=study), by_horizon={TWO_YEARS: replace(tested, risk=risk)})
        for cell, risk in zip(study.cells(experiment), (tested.risk, lowered), strict=False)
    ]
    exact, exported = (
        next(at_youden(experiment, results, each)).parts[2].rows["Cases flagged"] for each in (EXACT, Disclosure())
    )
    assert 0 < int(exact[0]) - int(exact[1]) <= 3
    assert list(exported) == [exact[0], "*"]
