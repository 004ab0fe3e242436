from datetime import date

import pytest

from ckd_core.charts.trajectory import trajectory
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.source import Source, day_number
from ckd_core.features.columns import variable_feature
from ckd_core.features.evidence import records_behind
from ckd_core.features.history import Admission, DrugStart, patient_history
from ckd_core.features.matrix import Feature
from tests.record_tables import (
    INDEX,
    Diagnosis,
    Encounter,
    Lab,
    Medication,
    Patient,
    day,
    egfr,
    imported,
    imported_files,
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    rows = [
        *(egfr("a", offset, value) for offset, value in [(-900, ">60"), (-400, 50), (-198, 20), (-35, 40), (9, 9)]),
        Lab("a", day(-35), "ACR", 10, "mg/mmol"),
        Encounter("a", "1", day(-200), day(-195), "inpatient", 1200.5),
        Encounter("a", "2", day(-2), day(5), "inpatient", 900),
        *(Diagnosis("a", day(offset), "N17.9") for offset in (-195, -180, -50)),
        Diagnosis("a", day(-600), "E11.9"),
        *(Medication("a", day(offset), "lisinopril", 30) for offset in (-800, -590, -379)),
        Patient("b"),
        egfr("c", 0, 130),
    ]
    with Source(imported(tmp_path_factory.mktemp("history"), rows), INDEX) as opened:
        yield opened


def test_nothing_after_the_date_is_known(source):
    history = patient_history(source, 0, INDEX, equations_of(None))
    results = history.results_of("egfr")
    assert results[["value", "bound", "inpatient"]].to_numpy().tolist() == [
        [60, 1, 0],
        [50, 0, 0],
        [20, 0, 1],
        [40, 0, 0],
    ]
    assert history.admissions == (Admission(day(-200), day(-195)), Admission(day(-2), None))
    assert list(history.timeline.iloc[0]) == [day(-2), "Visit or stay", "Admission", "ongoing", "inpatient"]


def test_an_injury_coded_again_at_follow_up_is_one_episode(source):
    assert patient_history(source, 0, INDEX, equations_of(None)).aki == (day(-195), day(-50))


def test_a_drug_starts_again_only_after_more_than_180_days_without_a_supply(source):
    starts = patient_history(source, 0, INDEX, equations_of(None)).drug_starts
    assert starts == (DrugStart(day(-800), "ACE inhibitor"), DrugStart(day(-379), "ACE inhibitor"))


def test_the_timeline_has_every_record_with_units_and_bounds_as_given(source):
    timeline = patient_history(source, 0, INDEX, equations_of(None)).timeline
    assert len(timeline) == 14
    assert list(timeline["Date"]) == sorted(timeline["Date"], reverse=True)
    assert {"10 mg/mmol", ">60 mL/min/1.73m2", "30 days' supply"} <= set(timeline["Value"])


def test_a_patient_with_no_records_has_an_empty_history_and_no_chart(source):
    history = patient_history(source, 1, INDEX, equations_of(None))
    assert history.timeline.empty
    assert trajectory(history, None) is None


def test_the_chart_sets_hospital_values_and_bounds_apart_and_draws_the_slope(source):
    chart = trajectory(patient_history(source, 0, INDEX, equations_of(None)), -10 * 365.25 / 365)
    drawn = {trace.name: list(trace.y) for trace in chart.data if trace.yaxis in (None, "y")}
    assert drawn == {
        "Outpatient": [50, 40],
        "In hospital": [20],
        "Above this limit": [60],
        "Slope": pytest.approx([50, 40]),
    }
    assert "−10.0" in chart.layout.title.text
    assert chart.layout.yaxis2.type == "log"
    assert chart.layout.yaxis3.ticktext == ("Admission", "AKI", "ACE inhibitor start")


def test_a_single_high_result_is_within_the_chart(source):
    assert trajectory(patient_history(source, 2, INDEX, equations_of(None)), None).layout.yaxis.range[1] > 130


def test_a_stay_under_way_has_no_cost_yet(source):
    cost = Feature("use:cost", "Cost", concept="kind:encounter,medication", window_days=365)
    assert list(records_behind(source, 0, day_number(INDEX), cost)["Value"]) == ["1,200.50"]


def test_a_condition_flag_lists_its_codes(source):
    (record,) = records_behind(source, 0, day_number(INDEX), variable_feature("diabetes"))["Record"]
    assert record.endswith("(E119)")


def test_claims_patients_have_a_history_and_a_summary_amount_rests_on_the_latest_year(shared, tmp_path):
    until = date(2009, 12, 31)
    amount = Feature("summary:MEDREIMB_IP", "Inpatient costs", concept="summary:MEDREIMB_IP")
    with Source(imported_files(tmp_path / "dataset", shared("data/synpuf-500")), until) as claims:
        histories = [patient_history(claims, person, until, equations_of(None)) for person in range(20)]
        assert all(len(history.timeline) and trajectory(history, None) is None for history in histories)
        assert list(records_behind(claims, 0, day_number(until), amount)["Date"]) == [until]
