"""What raises an alert between two extracts, what does not, and what an alert does to a mark."""

import json
from itertools import count

import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from ckd_core.access.actors import owner
from ckd_core.access.datasets import find_dataset
from ckd_core.access.site import set_region
from ckd_core.errors import Refused
from ckd_core.scoring import view as views
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.view import open_view
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows import scripting
from ckd_core.workflows.clinic import alerts, patients, worklist
from ckd_core.workflows.clinic.finding import names_of
from ckd_core.workflows.clinic.marks import MarkState, history_of
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.updates import update_dataset
from ckd_core.workflows.models import service
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population import cutoffs
from ckd_core.workflows.site.audit import Search, search_log
from tests import made_up
from tests.care.clinics import results
from tests.marks import HIDING, mark_all
from tests.record_tables import Diagnosis, Encounter, Lab, Procedure, day, egfr, written
from tests.team import with_roles
from tests.updating import start_or_update

USUAL = {"age": 69, "sex": "F", "egfr": 55, "acr_mg_g": 100, "potassium": 4.0, "heart_failure": 0}
USUAL |= {"under_nephrology": 0, "on_krt": 0, "clinic": "North"}
FOLLOWED = {"under_nephrology": 1}


@pytest.fixture
def saved(tmp_path):
    """Writes a table of the given patients, each as they differ from the usual."""
    numbers = count()

    def save(without=(), **changes):
        path = tmp_path / f"{next(numbers)}.csv"
        rows = [{"patient_id": patient, **USUAL, **own} for patient, own in changes.items()]
        pd.DataFrame(rows).drop(columns=list(without)).to_csv(path, index=False)
        return path

    return save


@pytest.fixture
def update(saved):
    set_region(owner(), "north-america")
    return lambda without=(), **changes: start_or_update(saved(without, **changes))


def told(actor=None):
    """Of the newest version's alerts."""
    dataset = find_dataset(owner(), "clinic")
    found = [each for each in alerts.alerts_of(actor or owner(), dataset) if each.version == dataset.version]
    assert len({each.patient_id for each in found}) == len(found)
    return {each.patient_id: each.urgency or each.tier for each in found}


def unmarked():
    """The marks of those whom no mark hides."""
    clinic = open_clinic(owner(), find_dataset(owner(), "clinic"))
    listed = worklist.export_table(clinic, worklist.open_worklist(clinic, worklist.Filters(hide_marked=True)))
    return dict(zip(listed["patient_id"], listed["review"], strict=True))


def mark(patient, state):
    mark_all(owner(), find_dataset(owner(), "clinic"), patient, state)


def serve(model, values=(0.03, 0.05)):
    service.put_in_service(open_view(owner(), "clinic", model), Cutoffs.of(values), "Ours", 0, 0)


def trained_elsewhere(tmp_path):
    made_up.registry(400).to_csv(tmp_path / "past.csv", index=False)
    import_dataset(owner(), [tmp_path / "past.csv"], "past")
    train_model(owner(), TrainingRequest("past", "ours", "logistic"))


def test_what_is_new_or_markedly_worse_raises_one_alert_and_nothing_else_does(update):
    # Before, after, and the urgency or tier that is told.
    cases = {
        "new_today": ({}, {"potassium": 6.2}, "today"),
        "new_soon": ({}, {"potassium": 5.7}, "soon"),
        "more_urgent": ({"potassium": 5.9}, {"potassium": 6.0}, "today"),
        "markedly_worse": ({"potassium": 6.5}, {"potassium": 7.0}, "today"),
        "new_referral": ({"egfr": 80}, {"egfr": 80, "acr_mg_g": 700}, "routine"),
        "all_at_once": ({}, {"egfr": 10, "potassium": 7.0}, "today"),
        "higher_tier": (FOLLOWED, FOLLOWED | {"egfr": 40}, "Intermediate"),
        "rise_in_top_tier": (FOLLOWED | {"egfr": 32}, FOLLOWED | {"egfr": 22}, "High"),
        "a_little_worse": ({"potassium": 6.0}, {"potassium": 6.3}, None),
        "less_urgent": ({"potassium": 6.2}, {"potassium": 5.7}, None),
        "still_to_refer": ({"egfr": 28}, {"egfr": 27}, None),
        "near_a_tier": ({}, {"egfr": 43}, None),
        "lower_tier": (FOLLOWED | {"egfr": 25}, FOLLOWED | {"egfr": 40}, None),
        "still_today": ({"potassium": 6.6}, {"potassium": 6.6}, None),
    }
    assert update(**{name: case[0] for name, case in cases.items()}).alerts.raised == 0
    done = update(**{name: case[1] for name, case in cases.items()}, joined={"potassium": 6.1}, joined_well={})
    assert told() == {name: case[2] for name, case in cases.items() if case[2]} | {"joined": "today"}
    found = alerts.alerts_of(owner(), done.dataset)
    assert done.alerts.raised == len(found) == 9
    assert [each.urgency for each in found] == [*["today"] * 5, "soon", "routine", None, None]
    assert {each.patient_id: each.action for each in found}["all_at_once"] == "Send to hospital now: potassium 7"


@pytest.mark.parametrize(("followed", "expected"), [(0, "soon"), (1, "High")])
def test_a_snoozed_patient_does_not_go_from_13_to_94_percent_unseen(update, followed, expected):
    man = {"age": 40, "sex": "M", "under_nephrology": followed, "potassium": 5.7}
    before = update(p=man | {"egfr": 36}).dataset
    mark("p", MarkState.SNOOZED)
    assert unmarked() == {}
    after = update(p=man | {"egfr": 16.5, "acr_mg_g": 700}).dataset
    risks = [patients.open_patient(open_clinic(owner(), each), "p").scored.chosen.risk for each in (before, after)]
    assert risks == pytest.approx([0.13, 0.94], abs=0.01)
    assert (told(), unmarked()["p"].split("; ")[0]) == ({"p": expected}, "Back: snoozed")


def test_an_alert_alone_brings_back_a_marked_patient_until_they_are_marked_again(update):
    states = {state.name: state for state in HIDING}
    # Their action is to repeat a potassium, which does not change.
    followed = FOLLOWED | {"potassium": 5.7}
    update(**dict.fromkeys([*states, "steady"], followed | {"egfr": 32}))
    for patient, state in (states | {"steady": MarkState.SNOOZED}).items():
        mark(patient, state)
    assert unmarked() == {}
    done = update(**dict.fromkeys(states, followed | {"egfr": 22}), steady=followed | {"egfr": 31})
    assert set(told().values()) == {"High"}
    assert unmarked() == {patient: f"Back: {state}" for patient, state in states.items()}
    mark("SNOOZED", MarkState.DONE)
    assert set(unmarked()) == set(states) - {"SNOOZED"}
    assert [each.state for each in history_of(owner(), done.dataset, "SNOOZED")] == ["done", "snoozed"]


def test_a_mark_covers_only_the_urgent_result_that_was_seen(update):
    update(same={"potassium": 6.2}, other={"potassium": 6.2})
    for patient in ("same", "other"):
        mark(patient, MarkState.DONE)
    update(same={"potassium": 6.2}, other={"potassium": 6.1})
    assert (told(), unmarked()) == ({}, {"other": "Back: done"})


def test_a_risk_that_wobbles_over_a_cutoff_is_told_once(update):
    for value, expected in ((40, {}), (36, {"p": "High"}), (41, {}), (35, {}), (22, {"p": "High"})):
        update(p=FOLLOWED | {"egfr": value})
        assert told() == expected


def test_an_alert_by_another_model_does_not_hide_a_rise_by_the_one_in_service(update):
    for value in (55, 30):
        update(p=FOLLOWED | {"egfr": value})
    assert told() == {"p": "High"}
    update(p=FOLLOWED | {"egfr": 54})
    serve("kfre-4-international")
    update(p=FOLLOWED | {"egfr": 29})
    assert told() == {"p": "High"}


@pytest.mark.parametrize("change", ["model", "cutoffs", "region", "first region"])
def test_a_decision_between_two_extracts_raises_no_alert(saved, change):
    def listed():
        table = scripting.worklist(open_clinic(owner(), find_dataset(owner(), "clinic"))).rows
        return table["kinds"].str.contains("refer").sum() + (table["tier"] == "High").sum()

    steady = {f"p{value}": {"egfr": value} for value in range(25, 56)}
    if change != "first region":
        set_region(owner(), "uk")
    start_or_update(saved(**steady))
    before = listed()
    if change == "model":
        serve("kfre-4-north-america")
    elif change == "cutoffs":
        cutoffs.publish_policy(open_view(owner(), "clinic", "kfre-4-uk"), Policy(Cutoffs.of((0.005, 0.01))), 0, "Room")
    else:
        set_region(owner(), "north-america", "Moved")
    assert listed() > before
    assert update_dataset(owner(), [], "clinic").alerts.raised == 0
    update_dataset(owner(), [saved(**steady, joined={"potassium": 6.1})], "clinic")
    assert told() == {"joined": "today"}


def test_with_no_region_an_update_succeeds_and_the_same_extract_again_raises_nothing(saved, ckd):
    def run(path):
        done = ckd("update", path, "--name", "clinic", "--json")
        said = json.loads(done.out)
        return done.status, said["imported"], said["alerts"], said["alerts_closed"]

    import_dataset(owner(), [saved(a={})], "clinic")
    assert run(saved(a={}, b={})) == (0, True, 0, 0)
    worse = saved(a={"potassium": 6.6}, b={"egfr": 9})
    assert [run(worse), run(worse)] == [(0, True, 2, 0), (0, False, 0, 0)]
    assert run(saved(b={"egfr": 9, "on_krt": 1}, a={"potassium": 6.6})) == (0, True, 0, 1)


def test_a_test_that_falls_due_is_on_the_list_and_no_alert(tmp_path):
    set_region(owner(), "north-america")
    first = [egfr(each, offset, value) for each, value in (("low", 25), ("mild", 50)) for offset in (-200, 0)]
    start_or_update(written(tmp_path / "1", [*first, egfr("other", 0, 95)]))
    done = update_dataset(owner(), [written(tmp_path / "2", [egfr("other", 400, 95)])], "clinic")
    listed = scripting.worklist(open_clinic(owner(), done.dataset)).rows.set_index("patient_id")
    assert listed["urgency"]["low"] == "soon" and listed["next_action"]["low"].startswith("Recall")
    assert "Order an eGFR" in listed["actions"]["mild"]
    assert (done.alerts.raised, told()) == (0, {})


def test_a_severe_injury_that_came_and_went_between_extracts_is_an_alert(tmp_path):
    start_or_update(written(tmp_path / "1", results("a", "creatinine", {-200: 0.8, -60: 0.8})))
    stay = [Encounter("a", "stay", day(-21), day(-10), "inpatient"), *results("a", "creatinine", {-20: 3.5, -10: 0.85})]
    done = update_dataset(owner(), [written(tmp_path / "2", stay)], "clinic")
    assert (done.alerts.raised, told()) == (1, {"a": "soon"})


def test_an_urgent_alert_for_a_patient_on_dialysis_is_raised_and_stays_open(tmp_path):
    def added(*rows):
        return start_or_update(written(tmp_path / str(rows[0].date), list(rows)))

    def potassium(offset, value):
        return Lab("p", day(offset), "Potassium", value, "mmol/L")

    dialysis = [
        Diagnosis("p", day(-200), "N18.6"),
        Diagnosis("p", day(-200), "Z99.2"),
        Procedure("p", day(-9), "90960"),
    ]
    added(potassium(0, 4.8), *dialysis, egfr("other", 0, 95))
    done = added(potassium(20, 6.8))
    assert patients.open_patient(open_clinic(owner(), done.dataset), "p").holds("dialysis")
    assert (told(), done.alerts.closed) == ({"p": "today"}, 0)
    done = added(egfr("other", 25, 95))
    assert [(each.state, each.closed_because) for each in alerts.alerts_of(owner(), done.dataset)] == [("new", None)]


@pytest.mark.parametrize("fault", ["a column is gone", "it is deleted", "its learner is not installed"])
def test_a_model_that_cannot_score_holds_back_no_action(update, tmp_path, monkeypatch, fault):
    def load_model(model, load=views.load_model):
        if model.run:
            raise Refused("The learner is not installed.")
        return load(model)

    update(urgent={}, referred={}, rises=FOLLOWED)
    trained_elsewhere(tmp_path)
    serve("ours")
    if fault == "it is deleted":
        delete_dataset(owner(), "past")
    with monkeypatch.context() as patch:
        if fault == "its learner is not installed":
            patch.setattr(views, "load_model", load_model)
        without = ["heart_failure"] if fault == "a column is gone" else []
        done = update(without, urgent={"potassium": 6.6}, referred={"egfr": 33}, rises=FOLLOWED | {"egfr": 22})
        assert told() == {"urgent": "today", "referred": "routine"} and "could not be scored" in done.alerts.why_not
        clinic = open_clinic(owner(), done.dataset)
        listed = scripting.worklist(clinic).rows
        assert listed["patient_id"].tolist() == ["urgent", "referred", "rises"] and listed["risk"].isna().all()
        assert patients.open_patient(clinic, "urgent").not_scored
        assert update_dataset(owner(), [], "clinic").alerts.raised == 0
    if fault == "its learner is not installed":
        assert update_dataset(owner(), [], "clinic").alerts.raised == 1 and told()["rises"] == "High"
        assert scripting.worklist(open_clinic(owner(), done.dataset)).rows["risk"].notna().all()


def test_the_inbox_names_its_patients_even_once_they_have_left_and_only_for_their_own_clinic(update):
    def page():
        from ckd_core.access.actors import owner
        from ckd_core.access.datasets import find_dataset
        from ckd_core.scoring.care import open_clinic
        from pages.widgets.clinic.inbox import inbox

        inbox(open_clinic(owner(), find_dataset(owner(), "clinic")))

    north, south = {"name": "José García"}, {"name": "Ana Ruiz", "clinic": "South"}
    others = {f"other{number}": {"name": "Li Wei"} for number in range(12)}
    update(north=north, south=south, **others)
    update(north=north | {"potassium": 6.6}, south=south | {"potassium": 6.6}, **others)
    dataset = update(south=south | {"potassium": 6.6}, **others).dataset
    shown = AppTest.from_function(page, default_timeout=60).run().dataframe[0].value
    assert dict(zip(shown["Id"], shown["Name"], strict=True)) == {"north": "José García", "south": "Ana Ruiz"}
    assert [search_log(owner(), Search("Alerts"), each)[0] for each in ("south", "other0")] == [1, 0]
    clinic = open_clinic(with_roles("north", "clinician", clinics=("North",)), dataset)
    assert names_of(clinic, ["north", "south"]) == {"north": "José García"}


def test_a_clinician_of_one_clinic_sees_counts_and_marks_only_its_alerts(update):
    update(north={}, south={"clinic": "South"})
    dataset = update(north={"potassium": 6.6}, south={"clinic": "South", "potassium": 6.6}).dataset
    clinician = with_roles("north", "clinician", clinics=("North",))
    assert (told(clinician), alerts.open_alert_count(clinician, dataset)) == ({"north": "today"}, 1)
    alerts.mark_alerts(
        clinician, dataset, [each.id for each in alerts.alerts_of(owner(), dataset)], alerts.AlertState.DONE
    )
    assert {each.patient_id: each.state for each in alerts.alerts_of(owner(), dataset)} == {
        "north": "done",
        "south": "new",
    }
