from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from ckd_core.cohorts.source import Source
from tests.cohorts.built import built, columns_of, every_study, every_world, features_of, follow_up_of, removed_by
from tests.cohorts.messy import END, STUDIES, WORLDS, with_another_future
from tests.cohorts.whole import todays_cohort
from tests.record_tables import INDEX, imported


@every_world
@every_study
def test_cohort_equals_a_naive_recomputation(case, study):
    cohort, _ = built(case.dataset, study)
    rules = {patient: history.removed_by(study) for patient, history in case.histories.items()}
    expected = {patient: case.histories[patient].follow_up(study) for patient, rule in rules.items() if not rule}

    assert {status for _, status in expected.values()} == {"EVENT", "DEATH", "CENSORED"}
    assert follow_up_of(cohort) == expected
    assert removed_by(cohort) == Counter(filter(None, rules.values()))
    assert (cohort.attrition[0].remaining, cohort.attrition[-1].remaining) == (len(rules), len(expected))
    assert all(before.remaining - step.removed == step.remaining for before, step in pairwise(cohort.attrition))


@every_world
@every_study
def test_snapshot_equals_a_naive_recomputation(case, study):
    cohort, _ = built(case.dataset, study)
    assert len(cohort) > 20
    for patient, columns in columns_of(cohort).items():
        history = case.histories[patient]
        assert columns == history.snapshot(history.index(study), study.features.gap_days), patient


@every_world
@every_study
def test_todays_patients_are_all_who_are_present_each_with_any_reason_to_be_outside_the_study(case, study):
    with Source(case.dataset, END) as source:
        cohort = todays_cohort(source, study, INDEX)
    present = {patient: history for patient, history in case.histories.items() if not history.absence(INDEX)}
    reasons = {
        patient: history.exclusion(study, INDEX) or ("No record of: Diabetes" if history.index(study) > INDEX else None)
        for patient, history in present.items()
    }

    assert dict(zip(cohort.patients["patient_id"], cohort.patients["outside_study"], strict=True)) == reasons
    for patient, columns in columns_of(cohort).items():
        assert columns == present[patient].snapshot(INDEX, study.features.gap_days), patient


@every_world
@every_study
def test_another_future_changes_no_feature_and_nobodys_eligibility(case, study, tmp_path):
    cutoffs = {patient: min(history.index(study), END) for patient, history in case.histories.items()}
    cohort, matrix = built(case.dataset, study)
    other, other_matrix = built(imported(tmp_path, with_another_future(case.rows, cutoffs, seed=7)), study)

    assert follow_up_of(other) != follow_up_of(cohort)
    assert other.attrition == cohort.attrition
    assert columns_of(other) == columns_of(cohort)
    assert features_of(other, other_matrix) == features_of(cohort, matrix)


@pytest.mark.parametrize("world", WORLDS[1:2], ids=["no-enrolment"])
def test_records_in_the_gap_change_no_feature(case, tmp_path):
    study = STUDIES[1]
    cutoffs = dict.fromkeys(case.histories, INDEX - timedelta(study.features.gap_days))
    before = features_of(*built(case.dataset, study))
    after = features_of(*built(imported(tmp_path, with_another_future(case.rows, cutoffs, seed=8)), study))

    in_both = before.keys() & after.keys()
    assert len(in_both) > 20
    assert {patient: after[patient] for patient in in_both} == {patient: before[patient] for patient in in_both}
