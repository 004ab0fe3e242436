"""The histories that mislead, each by name."""

from datetime import date

import pytest

from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.source import Source, day_number
from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import event_features
from ckd_core.studies.study import EligibilityRule
from tests.cohorts.built import built, columns_of, features_of, follow_up_of, removed_by
from tests.cohorts.messy import END, STUDIES
from tests.cohorts.whole import past_cohort, todays_cohort
from tests.record_tables import INDEX, Diagnosis, Encounter, Lab, Patient, Procedure, day, egfr, imported

ONSET = STUDIES[0]
STAGE_3 = {"N18.3": "ICD10CM", "N18.30": "ICD10CM", "N18.31": "ICD10CM", "n1832": "ICD10CM", "585.3": "ICD9CM"}


def stay(patient, start, end):
    return Encounter(patient, f"{patient}{start}", day(start), day(end), "inpatient")


def dialysis(patient, *offsets, encounter=None):
    return [Procedure(patient, day(offset), "90935", "CPT", encounter) for offset in offsets]


def acr(patient, offset, value, unit):
    return Lab(patient, day(offset), "ACR", value, unit)


ROWS = [
    *(Diagnosis(f"ckd on {offset}", day(offset), "N18.4") for offset in (-1, 0, 1)),
    *(Diagnosis(f"coded {code}", day(-10), code, system) for code, system in STAGE_3.items()),
    stay("one stay", 10, 70),
    Diagnosis("one stay", day(70), "N17.9"),
    *dialysis("one stay", 11, 25, 45, 69),
    *dialysis("one claim", 11, 45, encounter="claim 1"),
    *(stay("two stays", start, start + 9) for start in (10, 60)),
    *dialysis("two stays", 11, 14, 61, 64),
    *dialysis("three weeks", 10, 17, 24, 31),
    *dialysis("maintenance", 10, 25, 39, 40, 55),
    Diagnosis("esrd", day(20), "N18.6"),
    Diagnosis("transplant", day(30), "Z94.0"),
    stay("low in hospital", -300, -290),
    egfr("low in hospital", -295, 22),
    egfr("low in hospital", -100, 85),
    *(stay("low in two stays", start, start + 9) for start in (-300, -100)),
    *(egfr("low in two stays", offset, 22) for offset in (-295, -95)),
    *(egfr("89 days", offset, 45) for offset in (-100, -11)),
    *(egfr("90 days", offset, 45) for offset in (-100, -10)),
    *(egfr("confirmed later", offset, 45) for offset in (-10, 80)),
    *(egfr("recovered between", offset, value) for offset, value in ((-200, 45), (-150, ">60"), (-10, 45))),
    *(egfr("over 60", offset, ">60") for offset in (-200, -10)),
    *(acr("3 mg/mmol", offset, 3, "mg/mmol") for offset in (-100, -10)),
    *(acr("under 3 mg/mmol", offset, "<3", "mg/mmol") for offset in (-100, -10)),
    *(acr("27 mg/g", offset, 27, "mg/g") for offset in (-100, -10)),
    Patient("ckd on the day of death", death_date=day(50)),
    Diagnosis("ckd on the day of death", day(50), "N18.4"),
    Patient("ckd after death", death_date=day(50)),
    Diagnosis("ckd after death", day(300), "N18.4"),
    Patient("ckd before birth", birth_date=date(2015, 1, 1)),
    Diagnosis("ckd before birth", date(2014, 1, 1), "N18.4"),
    *[Encounter("claimed twice", "twice", day(-5), day(-5), "outpatient", 100)] * 2,
]
ROWS += [Diagnosis(patient, day(-400), "J06.9") for patient in sorted({row.patient_id for row in ROWS})]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("histories"), [*ROWS, Patient("no events")])


@pytest.fixture(scope="module")
def today(dataset):
    with Source(dataset, END) as source:
        return columns_of(todays_cohort(source, ONSET, INDEX))


def first_days(dataset, condition):
    with Source(dataset, END) as source:
        days = onset(source, [condition]) - day_number(INDEX)
        return source.patients.assign(day=days).set_index("patient_id")["day"].dropna().to_dict()


def test_the_outcome_on_or_before_the_index_date_is_prevalent_and_counted(dataset):
    cohort, _ = built(dataset, ONSET)
    ends = follow_up_of(cohort)
    assert not ends.keys() & {"ckd on -1", "ckd on 0"}
    assert ends["ckd on 1"] == (1, "EVENT")
    assert removed_by(cohort)["Already on record: onset"] == 2 + len(STAGE_3)


@pytest.mark.parametrize("patient", ["one stay", "one claim", "two stays", "three weeks"])
def test_acute_dialysis_is_not_kidney_failure(dataset, patient):
    assert patient in first_days(dataset, "dialysis")
    assert patient not in first_days(dataset, "kidney-failure")


def test_kidney_failure_is_esrd_a_transplant_or_dialysis_once_it_has_lasted_30_days(dataset):
    assert first_days(dataset, "kidney-failure") == {"esrd": 20, "transplant": 30, "maintenance": 40}


def test_low_egfr_in_hospital_is_not_sustained_ckd(today):
    assert "ckd_stage" not in today["low in hospital"]
    assert today["low in hospital"]["egfr"] == 85
    assert not today["low in two stays"].keys() & {"ckd_stage", "egfr"}


@pytest.mark.parametrize("code", STAGE_3)
def test_every_spelling_of_stage_3_is_stage_3(today, code):
    assert today[f"coded {code}"]["ckd_stage"] == 3


def test_a_low_egfr_is_ckd_from_the_result_that_confirms_it_90_days_on(dataset, today):
    assert first_days(dataset, "egfr-under-60") == {"90 days": -10, "confirmed later": 80}
    assert today["90 days"]["ckd_stage"] == 3
    assert "ckd_stage" not in today["confirmed later"]


def test_albuminuria_is_judged_in_the_unit_that_was_given(dataset):
    assert first_days(dataset, "albuminuria") == {"3 mg/mmol": -10}


def test_a_bound_is_shown_as_it_was_typed(today):
    assert (today["over 60"]["egfr_typed"], today["under 3 mg/mmol"]["acr_typed"]) == (">60", "<3")


def test_records_after_death_or_before_birth_are_no_outcome(dataset):
    ends = follow_up_of(built(dataset, ONSET)[0])
    assert ends["ckd on the day of death"] == (50, "EVENT")
    assert ends["ckd after death"] == (50, "DEATH")
    assert ends["ckd before birth"] == (731, "CENSORED")


def test_the_same_claim_twice_counts_once(dataset):
    features = features_of(*built(dataset, ONSET))["claimed twice"]
    assert features == {"use:outpatient_visits": 1, "use:cost": 100}


def test_a_patient_with_no_events_is_counted_as_not_seen(dataset):
    assert removed_by(built(dataset, ONSET)[0])["Not seen in the two years to the index date"] == 1


def test_one_event_gives_a_cohort_of_one_with_nothing_made_up(tmp_path):
    cohort, matrix = built(imported(tmp_path, [Diagnosis("only", day(-364), "I10")]), ONSET)
    assert follow_up_of(cohort) == {"only": (731, "CENSORED")}
    assert features_of(cohort, matrix) == {"only": {"condition:hypertension": 1, "ccs:98": 1, "diagnosis:I10": 1}}
    assert not {"egfr", "statin", "admissions", "cost"} & set(cohort.patients)


def test_an_empty_cohort_says_which_rule_emptied_it(dataset):
    population = ONSET.population.model_copy(update={"include": (EligibilityRule(label="Gout", any=("gout",)),)})
    study = ONSET.model_copy(update={"population": population})
    with Source(dataset, END) as source:
        cohort = past_cohort(source, study)
        matrix = event_features(source, cohort, study.features)
        nobody_yet = todays_cohort(source, study, date(2000, 1, 1))
    assert (len(cohort), len(cohort.follow_up), matrix.values.shape[0], len(nobody_yet)) == (0, 0, 0, 0)
    assert next(step.rule for step in cohort.attrition if not step.remaining) == "Outside the study, which needs: Gout"


def test_an_unknown_condition_is_refused_with_the_choices(dataset):
    with pytest.raises(Refused, match=r"no condition called 'kidney failure'.*kidney-failure"):
        first_days(dataset, "kidney failure")
