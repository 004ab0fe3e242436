"""Hand-worked cohorts and features for the temporal-onset and egfr-thresholds studies."""

from ckd_core.access.actors import owner
from ckd_core.scoring import cohorts
from ckd_core.studies.files import load_study
from tests.cohorts.built import features_of, follow_up_of, removed_by
from tests.record_tables import Diagnosis, Medication, day, egfr, imported_workspace


def sample_of(tmp_path, rows, study):
    filler = [Diagnosis("filler", day(at), "I10") for at in range(-1500, 1600, 5)]
    imported_workspace(tmp_path, [*rows, *filler], "d", day(1590))
    return cohorts.study_cohort(owner(), "d", study)


def coded(patient, *codes):
    return [Diagnosis(patient, day(at), code) for at, code in ((-1400, "Z00.0"), (-500, "Z00.0"), *codes)]


ONSET = [
    *coded("twice", (-31, "E11.9"), (-30, "E11.9"), (0, "E11.8"), (-730, "E11.9"), (50, "N18.3"), (120, "N18.4")),
    *coded("once", (50, "N18.3"), (50, "N18.9")),
    *coded("before", (-5, "N18.3"), (120, "N18.3")),
    *coded("unspecified", (50, "N19"), (300, "N19")),
    *coded("never"),
    Medication("twice", day(-729), "metformin"),
]


def test_onset_dates_from_the_second_day_coded_and_history_is_counted_by_month(tmp_path):
    sample = sample_of(tmp_path, ONSET, load_study("temporal-onset").on(day(0)))
    followed = follow_up_of(sample.cohort)
    assert followed.pop("twice") == (120, "EVENT") and "before" not in followed
    assert {status for _, status in followed.values()} == {"CENSORED"}
    assert features_of(sample.cohort, sample.events)["twice"] == {
        "history:diagnosis:E11@0": 2,
        "history:diagnosis:E11@1": 1,
        "history:diagnosis:Z00@16": 1,
        "history:drug:metformin@23": 1,
    }


def test_as_published_cases_are_dated_before_their_first_code_and_controls_like_cases(tmp_path):
    study = load_study("temporal-onset", "as-published").varied({"retrospective": {"matched_controls": None}})
    cohort = sample_of(tmp_path, ONSET, study).cohort
    dates = dict(zip(cohort.patients["patient_id"], cohort.patients["index_date"].dt.date, strict=True))
    cases = {patient for patient, (_, status) in follow_up_of(cohort).items() if status == "EVENT"}
    assert {patient: dates[patient] for patient in cases} == {
        "twice": day(50 - 182),
        "unspecified": day(50 - 182),
        "before": day(-5 - 182),
    }
    assert "once" not in dates and dates["never"] in {day(50 - 182), day(-5 - 182)}


def diabetic(patient, *results):
    return [Diagnosis(patient, day(-274), "E11.9"), *(egfr(patient, at, value) for at, value in results)]


FALLS = [
    *diabetic("falls", (-600, 99), (-274, 80), (-200, 70), (-100, 66), (100, 55), (200, 50)),
    *diabetic("dips", (-100, 70), (100, 55), (150, 65)),
    *diabetic("recovered", (-274, 50), (-170, 50), (-100, 60)),
    *diabetic("under", (-200, 70), (-100, 59)),
    *diabetic("one-visit", (-274, 70), (1, 70)),
    Medication("falls", day(-100), "insulin glargine", 30),
    Medication("falls", day(-130), "metformin", 30),
]


def test_a_fall_must_be_sustained_and_counts_only_for_those_now_above_the_threshold(tmp_path):
    sample = sample_of(tmp_path, FALLS, load_study("egfr-thresholds"))
    censored = (1590, "CENSORED")
    assert follow_up_of(sample.cohort) == {"falls": (200, "EVENT"), "dips": censored, "recovered": censored}
    assert {"Fewer than 2 visits": 1, "Latest eGFR under 60": 1}.items() <= removed_by(sample.cohort).items()
    assert features_of(sample.cohort, sample.events)["falls"] == {
        "lab:egfr:last": 66,
        "lab:egfr:earlier": 75,
        "taking:basal-insulin": 1,
    }


def test_as_published_one_value_counts_from_the_last_visit(tmp_path):
    followed = follow_up_of(sample_of(tmp_path, FALLS, load_study("egfr-thresholds", "as-published")).cohort)
    assert followed == {"falls": (200, "EVENT"), "dips": (200, "EVENT"), "recovered": (1690, "CENSORED")}
