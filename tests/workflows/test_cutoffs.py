import shutil
from dataclasses import astuple, replace

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint
from streamlit.testing.v1 import AppTest

from ckd_core.access.actors import Action, owner
from ckd_core.access.site import set_region
from ckd_core.errors import Refused
from ckd_core.reports.population.cutoffs import history_table
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import current_policy, policy_history
from ckd_core.scoring.view import open_view
from ckd_core.tiers.consequences import Fairness, GroupShare, Range
from ckd_core.tiers.goals import with_top
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Overtaken, Policy
from ckd_core.workflows.clinic import patients, worklist
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models import service
from ckd_core.workflows.models.scores import score_table
from ckd_core.workflows.population import capacity, cutoffs
from ckd_core.workflows.site.audit import Search, search_log
from tests import made_up


@pytest.fixture
def view(tmp_path):
    table = made_up.registry(600).assign(clinic=["North", "South"] * 300, under_nephrology=[0, 0, 1] * 200)
    table.to_csv(tmp_path / "clinic.csv", index=False)
    set_region(owner(), "north-america")
    import_dataset(owner(), [tmp_path / "clinic.csv"], "clinic")
    return open_view(owner(), "clinic", "kfre-4-north-america")


def test_publishing_needs_a_reason_and_a_rollback_is_a_new_version(view):
    default = current_policy(view)
    draft = Policy(Cutoffs((0.29,), ("Watch", "Refer")))
    with pytest.raises(Refused, match="Give a reason"):
        cutoffs.publish_policy(view, draft, 0, " ")
    cutoffs.publish_policy(view, draft, 0, "Fewer clinics")
    with pytest.raises(Overtaken):
        cutoffs.publish_policy(view, draft, 0, "Too late")
    cutoffs.roll_back(view, default, 1, "Clinics restored")
    assert [(each.version, each.cutoffs, each.reason) for each in policy_history(view)[:2]] == [
        (2, default.cutoffs, "Back to default cutoffs: Clinics restored"),
        (1, draft.cutoffs, "Fewer clinics"),
    ]


def test_the_log_and_history_give_every_tiers_name_and_each_clinics_and_providers_cutoffs(view):
    site = Policy(Cutoffs((0.04, 0.29), ("Leave", "Watch", "Refer")))
    draft = site.with_local("clinic", "North", (0.1, 0.5)).with_local("provider", "North", (0.02, 0.2))
    words = (
        "Leave under 4%, Watch from 4%, Refer from 29%. "
        "For North (clinic): Leave under 10%, Watch from 10%, Refer from 50%. "
        "For North (provider): Leave under 2%, Watch from 2%, Refer from 20%"
    )
    cutoffs.publish_policy(view, draft, 0, "No room")
    assert history_table(policy_history(view))["Cutoffs"][0] == words
    set_region(owner(), "uk", "We moved.")
    carried = open_view(owner(), "clinic", "kfre-4-uk")
    assert current_policy(carried).reason.endswith("We moved.")
    service.serve(carried, "Ours")
    assert service.service_history(owner(), view.dataset)[0].cutoffs == f"Policy 1, for risk within 5 years: {words}"
    assert search_log(owner(), Search(words))[1]["action"].tolist() == [Action.MODEL, Action.POLICY, Action.POLICY]


def page_of(name):
    def page(name):
        import runpy

        from ckd_core.access.actors import owner
        from pages.widgets import navigation, selection

        selection.draw(owner(), name)
        runpy.run_path(str(navigation.ROOT / "pages" / f"{name}.py"))

    app = AppTest.from_function(page, args=[name], default_timeout=60)
    app.session_state["dataset"] = "clinic"
    return app


def labelled(widgets, label):
    return next(each for each in widgets if each.label == label)


def test_a_cutoff_typed_while_another_tab_publishes_is_kept_and_an_untouched_page_follows(view):
    typing, watching = page_of("cutoffs").run(), page_of("cutoffs").run()
    cutoffs.publish_policy(view, Policy(Cutoffs.of((0.03, 0.21))), 0, "Theirs")
    labelled(typing.text_input, "High from (%)").set_value("22").run()
    assert labelled(typing.text_input, "High from (%)").value == "22"
    assert "High from 21%. Your draft is kept" in typing.warning[0].value.replace("\\", "")
    assert labelled(watching.run().text_input, "High from (%)").value == "21"
    assert "has published policy 1" in watching.toast[0].value


def test_a_second_goal_puts_back_the_lower_cutoff_that_the_first_pushed_down(view):
    def after_flagging(percent):
        labelled(app.text_input, "Share of patients to flag (%)").set_value(percent)
        labelled(app.button, "Flag that share").click().run()
        return float(labelled(app.text_input, "Intermediate from (%)").value)

    app = page_of("cutoffs").run()
    assert after_flagging("90") < 3
    assert after_flagging("5") == 3


@pytest.mark.parametrize(("button", "action"), [("Retire", "Retired"), ("Roll back", "Rolled back")])
def test_a_typed_reason_outlasts_a_refusal_and_is_kept_with_the_decision(view, button, action):
    def run():
        app.session_state["tab:service:4"] = "Retire or roll back"
        return labelled(app.run().text_input, "Reason")

    app = page_of("models")
    service.serve(view, "First")
    run().set_value("Too many moved")
    service.serve(open_view(owner(), "clinic", "kfre-4-uk"), "From another tab")
    labelled(app.button, button).click()
    assert run().value == "Too many moved" and "changed elsewhere" in app.error[0].value
    labelled(app.button, button).click()
    run()
    last = service.service_history(owner(), view.dataset)[0]
    assert (last.action, last.reason, run().value) == (action, "Too many moved", "")


def test_no_model_goes_into_service_with_cutoffs_that_replaced_those_on_the_screen(view):
    def run():
        app.session_state["tab:service:4"] = "Put in service"
        return app.run()

    app = page_of("models")
    labelled(run().text_input, "Reason").set_value("Ours")
    labelled(app.text_input, "High from (%)").set_value("22")
    cutoffs.publish_policy(view, Policy(Cutoffs.of((0.03, 0.21))), 0, "Theirs")
    labelled(app.button, "Put this model in service").click()
    assert "have changed" in run().warning[0].value and service.service_history(owner(), view.dataset) == []
    labelled(app.button, "Put this model in service").click()
    run()
    assert (current_policy(view).cutoffs.values, current_policy(view).reason) == ((0.03, 0.22), "Ours")


def test_a_clinics_own_cutoffs_reach_the_list_the_patient_and_the_export(view):
    cutoffs.publish_policy(view, current_policy(view).with_local("clinic", "North", (0.2, 0.5)), 0, "No room")
    clinic = open_clinic(owner(), view.dataset, view)
    listed = worklist.export_table(clinic, worklist.open_worklist(clinic, worklist.Filters()))
    assert ((listed["tier"] == "High") == (listed["risk"] >= np.where(listed["clinic"] == "North", 0.5, 0.05))).all()
    assert listed.groupby("clinic")["policy"].unique().map(list).tolist() == [["policy 1, for North"], ["policy 1"]]
    high = score_table(view).query("tier == 'High'").index
    died = view.today.frame()["death"][high].sum()
    assert cutoffs.listed_tiers(clinic, view).tiers[-1].patients == len(high) == np.sum(listed["tier"] == "High") + died
    north = listed.query("clinic == 'North'")["patient_id"].iloc[0]
    assert patients.open_patient(clinic, north).scored.chosen.cutoffs.values == (0.2, 0.5)


def test_a_table_has_only_a_backlog_and_it_leaves_out_those_under_nephrology(view):
    table, risk = view.scoring.today.frame(), view.scoring.today.predictions().risks[:, -1]
    demand = capacity.demand(view, ("clinic", "South"), current_policy(view), with_guidelines=False)
    assert (demand.backlog, demand.monthly) == (
        np.sum((risk >= 0.05) & (table["under_nephrology"] == 0) & (table["clinic"] == "South")),
        None,
    )
    shares = {each.name.removeprefix("Sex: "): each for each in cutoffs.fairness(view, current_policy(view)).groups}
    assert shares["Male"].flagged == pytest.approx(np.mean(risk[table["male"] == 1] >= 0.05))
    men = table["male"] == 1
    caught, missed = (cases_in_five_years(table[men & side]) for side in (risk >= 0.05, risk < 0.05))
    seen = table[men & (table["followup_days"] <= 1826)]["event"].sum()
    sensitivity = caught / (caught + missed)
    expected = (sensitivity, *proportion_confint(sensitivity * seen, seen, method="wilson"))
    assert astuple(shares["Male"].sensitivity) == pytest.approx(expected)


def cases_in_five_years(patients):
    """Had nobody been lost: by Aalen-Johansen, a patient at a time."""
    leaving = patients.sort_values(["followup_days", "event", "death"], ascending=[True, False, False])
    risk, free = 0, 1
    for gone, each in enumerate(leaving.query("followup_days <= 1826").itertuples()):
        risk += free * each.event / (len(patients) - gone)
        free *= 1 - (each.event + each.death) / (len(patients) - gone)
    return risk * len(patients)


def test_a_goal_leaves_room_for_a_clinic_with_its_own_cutoffs(view):
    now = current_policy(view).with_local("clinic", "North", (0.01, 0.02))
    north = capacity.demand(view, ("clinic", "North"), now, False).backlog
    draft = replace(
        now, cutoffs=with_top(now.cutoffs, capacity.cutoff_for_capacity(view, None, now, north + 10, 1, False))
    )
    assert north < capacity.demand(view, None, draft, False).backlog <= north + 10
    with pytest.raises(Refused, match="cutoffs of their own"):
        capacity.cutoff_for_capacity(view, None, now, north - 1, 1, False)

    def flagged(policy):
        return np.sum(policy.assign(view.today.risk(view.horizon), view.scoring.today.frame()) == 2)

    most = flagged(replace(now, cutoffs=Cutoffs.of([0.98, 0.99]))) + 10
    top = capacity.cutoff_for_top_share(view, None, now, most / view.today.scored.sum())
    assert most - 10 < flagged(replace(now, cutoffs=with_top(now.cutoffs, top))) <= most


def test_guideline_referrals_take_their_places_first_and_spare_places_refer_nobody_below_kdigos_threshold(view):
    now, table, risk = current_policy(view), view.scoring.today.frame(), view.today.risk(view.horizon)
    free, met = table["under_nephrology"] == 0, (table["egfr"] < 30) | (table["acr_mg_g"] >= 70 * 8.84)
    certain = int(np.sum(free & met))
    top = capacity.cutoff_for_capacity(view, None, now, certain + 2, 1)
    assert certain <= np.sum(free & (met | (risk >= top))) <= certain + 2 < np.sum(free & (met | (risk >= 0.03)))
    with pytest.raises(Refused, match=f"{certain} patients meet a guideline"):
        capacity.cutoff_for_capacity(view, None, now, certain - 1, 1)
    assert capacity.cutoff_for_capacity(view, None, now, 600, 12) == 0.03


def test_the_missed_are_the_cases_below_the_top_tier_and_a_handful_are_not_described(view):
    table, risk = view.scoring.past.predictions().cohort.patients, view.past.risk(view.horizon)
    missed = view.past.follow_up.event_by(view.horizon.days) & (risk < 0.4)
    found = cutoffs.misses(view, Cutoffs.of([0.01, 0.4]))
    met = (table["egfr"] < 30) | (table["acr_mg_g"] >= 70 * 8.84)
    assert (found.below_cutoff, found.by_guideline) == (missed.sum(), np.sum(missed & met))
    assert found.profile.columns[1] == f"Missed (n={missed.sum()})"
    assert cutoffs.misses(view, Cutoffs.of([0.001])).profile is None


def test_in_the_uk_a_low_egfr_alone_is_no_criterion(view):
    set_region(owner(), "uk", "Moved")
    table, nobody = view.today.frame(), Policy(Cutoffs.of([0.999999]))
    expected = (table["under_nephrology"] == 0) & ((table["egfr"] < 15) | (table["acr_mg_g"] >= 70 * 8.84))
    np.testing.assert_array_equal(capacity.referred(view, nobody), expected)


def test_a_group_is_served_worse_only_if_its_whole_interval_is_below_everyones_figure():
    caught = {"All": Range(0.7, 0.6, 0.8), "Worse": Range(0.5, 0.3, 0.69), "Unsure": Range(0.5, 0.3, 0.71), "Few": None}
    everyone, *groups = (GroupShare(name, 100, 0.1, each) for name, each in caught.items())
    found = Fairness(everyone, tuple(groups))
    assert (found.served_worse, found.unjudged) == ([groups[0]], [groups[2]])


def test_on_records_a_capacity_goal_covers_the_backlog_and_the_new_entrants(demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    view = open_view(owner(), "demo", "kfre-4-north-america")
    now = current_policy(view)
    draft = replace(now, cutoffs=with_top(now.cutoffs, capacity.cutoff_for_capacity(view, None, now, 8, 12)))
    before, after = (capacity.demand(view, None, policy) for policy in (now, draft))
    assert before.monthly > 0
    assert after.months_to_clear(8) <= 12 < before.months_to_clear(8)


def test_fairness_is_judged_for_each_fifth_of_deprivation(tmp_path):
    table = made_up.registry(600).assign(**{"IMD decile": [*range(1, 11), None, None] * 50})
    table.to_csv(tmp_path / "clinic.csv", index=False)
    import_dataset(owner(), [tmp_path / "clinic.csv"], "clinic")
    view = open_view(owner(), "clinic", "kfre-4-north-america")
    found = [each for each in cutoffs.fairness(view, current_policy(view)).groups if "Deprivation" in each.name]
    labels = ["1 to 2 (most deprived)", "3 to 4", "5 to 6", "7 to 8", "9 to 10 (least deprived)", "Not recorded"]
    assert [each.name for each in found] == [f"Deprivation: {label}" for label in labels]
    risk = view.today.risk(view.horizon)[table["IMD decile"] <= 2]
    assert found[0].flagged == pytest.approx(np.mean(risk >= 0.05))
