from datetime import timedelta

import pytest

from ckd_core.cohorts.source import Source, day_number
from ckd_core.features.columns import variable_feature
from ckd_core.features.evidence import records_behind
from tests.cohorts.built import built, cutoff_of, features_of
from tests.cohorts.messy import END, STUDIES, WORLDS
from tests.cohorts.naive import recent
from tests.record_tables import Encounter, Lab, Medication

pytestmark = pytest.mark.parametrize("world", WORLDS[:1], ids=["enrolment"])
STUDY = STUDIES[1]
DAYS = STUDY.features.lookback_days
VISITS = {
    "use:outpatient_visits": ("outpatient", "nephrology"),
    "use:nephrology_visits": ("nephrology",),
    "use:emergency_visits": ("emergency",),
    "use:admissions": ("inpatient",),
}


def evidence(case, *prefixes, patients=6):
    """For some patients and each of their features so named: history, cutoff, feature, value and records."""
    cohort, matrix = built(case.dataset, STUDY)
    values = features_of(cohort, matrix)
    found = []
    with Source(case.dataset, END) as source:
        for row in cohort.patients.head(patients).itertuples():
            history, own = case.histories[row.patient_id], values[row.patient_id]
            cutoff = cutoff_of(history, STUDY)
            found += [
                (
                    history,
                    cutoff,
                    each.name,
                    own[each.name],
                    records_behind(source, row.person, day_number(cutoff), each),
                )
                for each in matrix.features
                if each.name.startswith(prefixes) and each.name in own
            ]
    assert len(found) > 5
    return found


def newest_first(rows):
    return sorted((row.date for row in rows), reverse=True)


def test_a_count_of_codes_or_drugs_leads_back_to_exactly_its_rows(case):
    for history, cutoff, name, count, records in evidence(case, "ccs", "diagnosis", "procedure", "drug"):
        rows = history.counted(cutoff, DAYS)[name]
        assert list(records["Date"]) == newest_first(rows), name
        assert records["Date"].nunique() == count
        for row in rows:
            word = row.name if isinstance(row, Medication) else row.code.replace(".", "")
            assert records["Record"][records["Date"] == row.date].str.contains(word, case=False).any()


def test_a_condition_leads_back_to_every_earlier_record_of_it(case):
    for history, cutoff, name, _, records in evidence(case, "condition"):
        rows = [row for row in history.coded(name.removeprefix("condition:")) if row.date <= cutoff]
        assert list(records["Date"]) == newest_first(rows), name


def test_a_count_of_visits_leads_back_to_as_many_visits(case):
    for history, cutoff, name, count, records in evidence(case, *VISITS, patients=60):
        visits = [visit for visit in history.of(Encounter) if visit.type in VISITS[name] and visit.date <= cutoff]
        assert list(records["Date"]) == newest_first(v for v in visits if v.end_date > cutoff - timedelta(DAYS))
        assert len(records) == count, name


def test_a_count_of_all_drugs_or_tests_leads_back_to_as_many_rows(case):
    for history, cutoff, name, count, records in evidence(case, "use:prescriptions", "use:lab_tests"):
        rows = recent(history.of(Lab if name == "use:lab_tests" else Medication), cutoff, DAYS)
        assert (list(records["Date"]), len(records)) == (newest_first(rows), count)


def test_a_test_leads_back_to_its_outpatient_results_in_the_window_with_bounds_marked(case):
    for history, cutoff, _, _, records in evidence(case, "lab:egfr:mean", patients=30):
        results = recent(history.results("egfr", hospital_too=False), cutoff, DAYS)[::-1]
        assert [(row.Date, row.Value.split()[0], row.Setting == "hospital") for row in records.itertuples()] == [
            (each.date, f"{each.sign}{each.value:g}", each.in_hospital) for each in results
        ]


def test_age_rests_on_no_record(case):
    with Source(case.dataset, END) as source:
        assert records_behind(source, 0, day_number(END), variable_feature("age")).empty


def test_a_count_of_abnormal_results_leads_back_to_as_many_results(case):
    for _, _, name, count, records in evidence(case, "lab:egfr:abnormal", patients=30):
        assert len(records) == count, name


def test_a_slope_leads_back_to_no_bound_and_no_hospital_result(case):
    for _, _, _, _, records in evidence(case, "lab:egfr:slope", patients=60):
        assert len(records) >= 2
        assert set(records["Setting"]) == {""}
        assert not records["Value"].str.contains("[<>]").any()


def test_a_cost_leads_back_to_amounts_that_add_up_to_it(case):
    for _, _, _, cost, records in evidence(case, "use:cost", patients=30):
        assert sum(float(amount.replace(",", "")) for amount in records["Value"]) == pytest.approx(cost)
