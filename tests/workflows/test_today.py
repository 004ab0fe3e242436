"""Today's picture, as each role gets it on the home page."""

import pytest
from streamlit.testing.v1 import AppTest

from ckd_core import api
from ckd_core.access.actors import owner
from ckd_core.access.datasets import find_dataset
from ckd_core.access.site import set_region
from ckd_core.care.rules import Urgency
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.quality import quality_of
from ckd_core.workflows.clinic import today, worklist
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.reverting import revert_dataset
from ckd_core.workflows.population.cutoffs import listed_tiers
from tests.clinic_lists import clinic_list
from tests.made_up import registry
from tests.marks import mark_all
from tests.record_tables import Lab, Patient, day, egfr, written
from tests.team import with_roles
from tests.updating import start_or_update

ILL = {"ann": {"potassium": 6.7}, "bob": {"potassium": 6.6, "egfr": 16, "acr_mg_g": 900, "clinic": "South"}}


@pytest.fixture(autouse=True)
def region():
    set_region(owner(), "uk")


def clinic_of(actor):
    return open_clinic(actor, find_dataset(actor, "clinic"))


def test_the_urgent_are_named_only_to_their_own_clinicians_and_leave_once_marked(tmp_path):
    dataset = start_or_update(clinic_list(tmp_path / "list.csv", **ILL)).dataset

    def seen_by(actor, most=5):
        urgent = today.who_is_urgent(clinic_of(actor), most)
        return urgent.waiting[Urgency.TODAY], [each.name for each in urgent.first]

    assert seen_by(owner()) == (2, ["Pat bob", "Pat ann"])
    assert seen_by(owner(), most=1) == (2, ["Pat bob"])
    assert seen_by(with_roles("admin", "administrator")) == (2, [])
    north = with_roles("north", "clinician", clinics=("North",))
    assert seen_by(north) == (1, ["Pat ann"])
    assert today.highest_risk_patient(clinic_of(owner())) == "bob"
    assert today.highest_risk_patient(clinic_of(north)) == "S0"
    mark_all(owner(), dataset, "bob")
    assert seen_by(owner()) == (1, ["Pat ann"])


def test_what_changed_follows_the_first_extract_an_update_and_a_return(tmp_path):
    def changes():
        found = today.what_changed(clinic_of(owner()))
        return " ".join(found.sentences), found.open_alerts

    start_or_update(clinic_list(tmp_path / "1.csv", ann={}))
    assert changes()[0].startswith("This is the first extract.")
    start_or_update(clinic_list(tmp_path / "2.csv", ann=ILL["ann"]))
    assert changes()[0].endswith("raised 1 alert.")
    assert changes()[1] == 1
    revert_dataset(owner(), "clinic", 1, "Wrong file")
    assert changes()[0].endswith("returned to an earlier version.")
    assert changes()[1] == 0


def test_recent_results_and_gaps_are_counted_by_patient(tmp_path):
    last = {"a": 0, "b": -6, "c": -7}
    rows = [egfr(each, offset - back, 40) for each, offset in last.items() for back in (0, 200, 400)]
    rows.append(Lab("a", day(0), "Urine ACR", 10, "mg/g"))
    dataset = import_dataset(owner(), [written(tmp_path, rows)], "clinic")
    assert today.what_changed(clinic_of(owner())).sentences[-1].startswith("2 patients had a new eGFR in the last 7")
    for actor, lists in ((owner(), True), (with_roles("admin", "administrator"), False)):
        gaps = today.largest_gaps(actor, quality_of(actor, dataset), 9)
        assert [(each.gap.measure, each.patients, each.can_be_listed) for each in gaps] == [("acr-tested", 2, lists)]


def test_the_records_run_to_their_last_day_even_when_their_last_month_counts_as_whole(tmp_path):
    rows = [egfr(each, -2 - back, 40) for each in "abc" for back in range(400)]
    import_dataset(owner(), [written(tmp_path, rows)], "clinic")
    source = clinic_of(owner()).care.source
    assert (source.common_day, source.last_record_day) == (day(0), day(-2))


def test_those_in_no_tier_are_all_the_living_who_have_no_risk(tmp_path):
    last = {"scored": 0, "no acr": 0, "long gone": -1000, "dead": -50}
    rows = [egfr(each, offset - back, 40) for each, offset in last.items() for back in (0, 200, 400)]
    rows += [Lab(each, day(last[each]), "Urine ACR", 10, "mg/g") for each in ("scored", "long gone", "dead")]
    import_dataset(owner(), [written(tmp_path, [*rows, Patient("dead", death_date=day(-40))])], "clinic")
    clinic = clinic_of(owner())
    tiered = sum(tier.patients for tier in listed_tiers(clinic, clinic.view).tiers)
    assert (tiered, today.count_unscored(clinic), clinic.patients.visible.sum()) == (1, 2, 3)


def test_a_patient_whose_risk_the_worklist_withholds_is_in_no_tier_on_home(tmp_path):
    rows = [egfr(each, -back, 55) for each in ("steady", "collapsed") for back in (20, 200, 400)]
    rows += [egfr("steady", 0, 55), egfr("collapsed", 0, 12)]
    rows += [Lab(each, day(0), "Urine ACR", 100, "mg/g") for each in ("steady", "collapsed")]
    import_dataset(owner(), [written(tmp_path, rows)], "clinic")
    clinic = clinic_of(owner())
    listed = worklist.export_table(clinic, worklist.open_worklist(clinic, worklist.Filters()))
    assert clinic.view.today.scored.all()
    assert listed.dropna(subset="risk").set_index("patient_id")["tier"].to_dict() == {"steady": "Low"}
    assert [tier.patients for tier in listed_tiers(clinic, clinic.view).tiers] == [1, 0, 0]
    assert today.count_unscored(clinic) == 1


def test_a_page_says_that_the_model_it_showed_has_gone_and_the_clinic_has_no_picker():
    def page():
        import streamlit as st

        from ckd_core.access.actors import owner
        from ckd_core.scoring.preparing import Needed
        from pages.widgets import selection

        selection.draw(owner(), st.session_state.get("page", "tiers"))
        st.title(selection.require_view(Needed.TODAY).model.label)

    api.import_data(registry(50, seed=1), "clinic")
    api.import_data(registry(500), "lender")
    api.train("lender", "borrowed", learner="logistic", horizons=["2y"])
    api.service("clinic", "borrowed", "Test")
    app = AppTest.from_function(page, default_timeout=60).run()
    assert ("borrowed" in app.title[0].value, len(app.warning)) == (True, 0)
    delete_dataset(owner(), "lender")
    said = " ".join(each.value for each in app.run().warning)
    assert "has been deleted" in said
    assert "This page shows KFRE" in said
    app.session_state["page"] = "worklist"
    assert ([each.label for each in app.run().selectbox], len(app.title)) == (["Dataset"], 0)
