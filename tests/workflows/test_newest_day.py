"""Today's patients are taken on the newest day on record; counts stop where the records stop being complete."""

from datetime import date, timedelta

import numpy as np
import pytest

from ckd_core.access.actors import owner
from ckd_core.cohorts.source import day_number, newest_day
from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import BLOCKS
from ckd_core.features.evidence import records_behind
from ckd_core.scoring.cohorts import TodaysCohort
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import DEFAULT, load_study
from tests.cohorts.built import features_of
from tests.record_tables import (
    INDEX,
    Diagnosis,
    Encounter,
    Enrollment,
    Lab,
    Medication,
    Patient,
    day,
    egfr,
    imported,
    imported_workspace,
)

PATIENTS = [f"P{number:02}" for number in range(40)]
LATE = day(95)


def steady():
    rows = []
    for patient in PATIENTS:
        for offset in range(-720, 1, 30):
            rows += [egfr(patient, offset, 45), Lab(patient, day(offset), "ACR", 200, "mg/g")]
            rows += [Diagnosis(patient, day(offset), "I10"), Medication(patient, day(offset), "ramipril", 1)]
            rows.append(Encounter(patient, f"{patient}{offset}", day(offset), day(offset), "outpatient", 50))
    return rows


def view_of(folder, rows, as_of=None):
    return open_view(owner(), imported_workspace(folder, rows, "clinic", INDEX), "kfre-4-uk", as_of=as_of)


def by_id(view):
    return view.scoring.today.frame().assign(risk=view.today.risk(view.horizon)).set_index("patient_id")


@pytest.mark.parametrize("until", [None, INDEX, day(-20)], ids=["no enrolment", "ends with the data", "ends sooner"])
def test_one_late_result_counts_and_drops_nobody(tmp_path, until):
    enrolled = [Enrollment(patient, day(-800), until) for patient in PATIENTS] if until else []
    view = view_of(tmp_path, [*steady(), *enrolled, egfr("P00", 95, 11)])
    source, patients = view.source, by_id(view)

    assert source.files.contents.last_date == source.through == source.complete_day == INDEX
    assert source.day == source.care_day == source.on(INDEX).latest.day == LATE
    assert list(patients.index) == PATIENTS
    assert (patients["egfr"]["P00"], patients["acei_arb"].min()) == (11, 1)
    assert patients["risk"]["P00"] > 10 * patients["risk"]["P01"]
    assert source.quarter_earlier().day == day(-91)


def test_any_day_up_to_the_newest_can_be_asked_for(tmp_path):
    view = view_of(tmp_path, [*steady(), egfr("P00", 95, 11)], as_of=day(94))
    assert by_id(view)["egfr"]["P00"] == 45
    with pytest.raises(Refused, match=f"to {LATE}"):
        view.source.on(day(96))


def test_death_and_dialysis_are_read_past_the_complete_through_date_and_whoever_left_before_it_is_gone(tmp_path):
    rows = [Patient("P01", death_date=day(5)), Patient("P02", death_date=day(700)), Diagnosis("P03", day(9), "N18.6")]
    rows += [Enrollment(patient, day(-800), day(-1) if patient == "P04" else None) for patient in PATIENTS]
    view = view_of(tmp_path, [*steady(), *rows])
    patients = by_id(view)
    assert set(PATIENTS) - set(patients.index) == {"P01", "P02", "P04"}
    assert list(patients.index[patients["risk"].isna()]) == ["P03"]
    assert "P02" in by_id(open_view(owner(), view.dataset, "kfre-4-uk", as_of=INDEX)).index


def test_a_date_after_the_import_or_over_a_year_after_the_rest_is_a_slip(tmp_path):
    dataset = imported(tmp_path, [*steady(), egfr("P00", 95, 11), egfr("P01", 200, 30), egfr("P02", 3000, 30)])
    assert newest_day(dataset, date(2030, 1, 1)) == day(200)
    assert newest_day(dataset, day(100)) == LATE
    assert newest_day(dataset, INDEX + timedelta(1)) == INDEX


def test_a_thin_last_quarter_deflates_no_count(tmp_path):
    late = [egfr("P00", 95, 11), Diagnosis("P00", LATE, "I50.9"), Encounter("P00", "late", LATE, LATE, "outpatient")]
    source = view_of(tmp_path, [*steady(), *late]).source
    blocks = [name for name, block in BLOCKS.items() if not block.learn and name not in ("labs", "past-means")]
    study = load_study(DEFAULT).varied({"features": {"blocks": blocks, "screened": []}})
    now, then = (TodaysCohort(each, study) for each in (source, source.on(INDEX)))
    found, before = (features_of(each.table.cohort(), each.events) for each in (now, then))

    assert found["P01"] == before["P01"]
    changed = {name for name, value in found["P00"].items() if before["P00"].get(name) != value}
    assert {"lab:egfr:last", "condition:heart-failure", "condition:heart-failure:ever"} <= changed
    assert all(name.startswith(("lab:", "condition:", "recent:")) for name in changed)
    assert "condition:heart-failure:3m" not in changed
    assert np.all(now.table.cohort().column("outpatient_visits") == 13)

    (visits,) = [each for each in now.events.features if each.name == "use:outpatient_visits"]
    with now.open() as records:
        assert len(records_behind(records, 0, day_number(LATE), visits)) == found["P00"][visits.name] == 13
