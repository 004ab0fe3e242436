"""Every workflow that shows a patient or changes anything, tried as every role and as nobody."""

import inspect
import pkgutil
import re
import time
from dataclasses import replace
from datetime import date
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import ckd_core.workflows
from ckd_core.access.actors import Action, Role, nobody, owner
from ckd_core.access.site import set_default_dataset, set_region
from ckd_core.errors import Forbidden, Refused
from ckd_core.ingest.proposal import NO_ANSWERS
from ckd_core.planning.budget import Assumptions
from ckd_core.progress import silent
from ckd_core.reports.letters.wording import STANDARD_WORDING, LetterKind
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import open_view
from ckd_core.workflows import scripting
from ckd_core.workflows.clinic import alerts, letters, marking, patients, stages, trust, worklist
from ckd_core.workflows.clinic.calculator import TypedValue, calculate
from ckd_core.workflows.clinic.finding import find_patients
from ckd_core.workflows.clinic.marks import history_of, marks_of
from ckd_core.workflows.data import datasets, importing, quality, site_codes, updates
from ckd_core.workflows.data.datasets import set_aside, set_complete_through
from ckd_core.workflows.jobs import jobs
from ckd_core.workflows.models import predictors, recalibration, service
from ckd_core.workflows.models.performance import drivers_of
from ckd_core.workflows.models.scores import score_table
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population import cutoffs, planning
from ckd_core.workflows.research import pseudonymised
from ckd_core.workflows.research.disease_maps import patient_codes
from ckd_core.workflows.site import audit, people, stationery
from ckd_core.workflows.site.people import Roles
from tests import made_up
from tests.marks import mark_all
from tests.team import set_roles, with_roles

KFRE, NORTH, SOUTH = "kfre-4-uk", "CANARY-0", "CANARY-1"
CLINICIANS, ADMINISTRATOR, ANY_ROLE = (
    {"clinician", "north"},
    {"administrator"},
    {"clinician", "north", "administrator", "researcher"},
)


def registry(path, **changes):
    table = made_up.registry(900, death_rate=1e-9)
    named = {"patient_id": [f"CANARY-{n}" for n in table.index], "name": "Canary Name", "dx1": "I10"}
    clinics = np.resize(["North", "South", None], len(table))
    table.assign(
        **named,
        clinic=clinics,
        nhs_number=4_800_000_000 + table.index,
        biopsy=20200101 + table.index % 28,
        frailty=table.index % 9,
        potassium=["Canary", *[4] * (len(table) - 1)],
        **changes,
    ).to_csv(path, index=False)
    return [path]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    root, files = folder / "workspace", registry(folder / "t.csv")
    set_region(owner(root), "uk")
    dataset = importing.import_dataset(owner(root), files, "site")
    actors = {role: with_roles(role, role, root=root) for role in Role}
    actors |= {"north": with_roles("north", "clinician", clinics=("North",), root=root)}
    actors |= {"no role": with_roles("new", root=root), "nobody": nobody(owner(root).workspace)}
    return SimpleNamespace(
        root=root, files=files, dataset=dataset, actors=actors, view=open_view(owner(root), "site", KFRE)
    )


def publish(view):
    now = current_policy(view)
    return cutoffs.publish_policy(view, now, now.version, "Why")


def clinic_of(view):
    """Opened by the owner, and passed on to the view's actor."""
    opened = open_clinic(owner(view.actor.workspace.root), view.dataset)
    return replace(opened, actor=view.actor, view=view)


def owners_list(view):
    opened = open_clinic(owner(view.actor.workspace.root), view.dataset)
    return worklist.open_worklist(opened, worklist.Filters())


def on_clinic(workflow):
    return lambda view, patient: workflow(clinic_of(view), patient)


ROWS = np.arange(6)
EVERY_LETTER = letters.Mailing(LetterKind.GP, ROWS, {}, ROWS[:0])
# Each is given a view, a clinic or a list that was opened by someone else, as a careless page might pass it on.
WORKFLOWS = {
    "open_view": (ANY_ROLE, lambda s, v: open_view(v.actor, s.dataset, KFRE)),
    "review_dataset": (ANY_ROLE, lambda s, v: quality.review_dataset(v.actor, s.dataset)),
    "export": (ANY_ROLE, lambda s, v: audit.export(v.actor, "A table", lambda: "")),
    "draft": (ANY_ROLE, lambda s, v: importing.draft(v.actor, s.files)),
    "open_clinic": (ANY_ROLE, lambda s, v: open_clinic(v.actor, s.dataset)),
    "open_worklist": (CLINICIANS, lambda s, v: worklist.open_worklist(clinic_of(v), worklist.Filters())),
    "search": (CLINICIANS, lambda s, v: worklist.open_worklist(clinic_of(v), worklist.Filters(search="canary"))),
    "describe_rows": (CLINICIANS, lambda s, v: worklist.describe_rows(clinic_of(v), ROWS, owners_list(v).marks)),
    "export_table": (CLINICIANS, lambda s, v: worklist.export_table(clinic_of(v), owners_list(v))),
    "export_file": (CLINICIANS, lambda s, v: worklist.export_file(clinic_of(v), owners_list(v))),
    "scripted_worklist": (CLINICIANS, lambda s, v: scripting.worklist(clinic_of(v))),
    "calculate": (ANY_ROLE, lambda s, v: calculate(v.actor, v.model, {"age": TypedValue(60)}, s.dataset)),
    "trust": (CLINICIANS, lambda s, v: trust.in_dataset(v)),
    "score_table": (CLINICIANS, lambda s, v: score_table(v)),
    "alerts_of": (CLINICIANS, lambda s, v: alerts.alerts_of(v.actor, s.dataset)),
    "mark_alerts": (CLINICIANS, lambda s, v: alerts.mark_alerts(v.actor, s.dataset, [], alerts.AlertState.SEEN)),
    "marks_of": (CLINICIANS, lambda s, v: marks_of(clinic_of(v))),
    "set_aside": ({"clinician"}, lambda s, v: set_aside(v.actor, s.dataset)),
    "pseudonymised_cohort": (CLINICIANS | {"researcher"}, lambda s, v: pseudonymised.pseudonymised_cohort(v)),
    "publish_policy": (ADMINISTRATOR, lambda s, v: publish(v)),
    "put_in_service": (
        ADMINISTRATOR,
        lambda s, v: service.put_in_service(v, current_policy(v).cutoffs, "Why", 0, 0),
    ),
    "plan_mailing": (CLINICIANS, lambda s, v: letters.plan_mailing(clinic_of(v), ROWS, LetterKind.GP)),
    "letters_file": (CLINICIANS, lambda s, v: letters.letters_file(clinic_of(v), EVERY_LETTER)),
    "set_letterhead": (ADMINISTRATOR, lambda s, v: stationery.set_letterhead(v.actor, "", b"")),
    "set_wording": (
        ADMINISTRATOR,
        lambda s, v: stationery.set_wording(v.actor, LetterKind.GP, STANDARD_WORDING[LetterKind.GP]),
    ),
    "set_default_dataset": (ADMINISTRATOR, lambda s, v: set_default_dataset(v.actor, "site", "Why")),
    "set_region": (ADMINISTRATOR, lambda s, v: set_region(v.actor, "uk")),
    "remember_assumptions": (ADMINISTRATOR, lambda s, v: planning.remember_assumptions(v, Assumptions())),
    "list_people": (ADMINISTRATOR, lambda s, v: people.list_people(v.actor)),
    "set_roles": (ADMINISTRATOR, lambda s, v: people.set_roles(v.actor, "a group", Roles((Role.ADMINISTRATOR,)))),
    "search_log": (ADMINISTRATOR, lambda s, v: audit.search_log(v.actor, audit.Search())),
    "require_name": (ADMINISTRATOR, lambda s, v: importing.require_name(v.actor, "site")),
    "update_dataset": (ADMINISTRATOR, lambda s, v: updates.update_dataset(v.actor, [], "site")),
    "undecided": (ADMINISTRATOR, lambda s, v: site_codes.undecided(v.actor, s.dataset)),
    "mapped_terms": (ADMINISTRATOR, lambda s, v: site_codes.mapped_terms(v.actor)),
    "apply_site_codes": (ADMINISTRATOR, lambda s, v: updates.apply_site_codes(v.actor, "site")),
    "recalibrate": (ADMINISTRATOR | {"researcher"}, lambda s, v: recalibration.recalibrate(v)),
}
# With these arguments, whoever is allowed is refused for another reason, so that nothing is changed.
HARMLESS = {
    "delete": (ADMINISTRATOR, lambda s, v: datasets.delete_dataset(v.actor, "absent")),
    "set_complete_through": (
        ADMINISTRATOR,
        lambda s, v: set_complete_through(v.actor, s.dataset, date.today()),
    ),
    "map_term": (ADMINISTRATOR, lambda s, v: site_codes.map_term(v.actor, s.dataset, None, None, "Why")),
    "unmap_term": (ADMINISTRATOR, lambda s, v: site_codes.unmap_term(v.actor, None, "Why")),
    "start_site_codes": (ADMINISTRATOR, lambda s, v: jobs.start_site_codes(v.actor, "absent")),
    "retire": (ADMINISTRATOR, lambda s, v: service.retire(v.actor, s.dataset, "absent", "", 0)),
    "roll_back": (ADMINISTRATOR, lambda s, v: service.roll_back(v.actor, s.dataset, "absent", "", 0)),
    "train_model": (ADMINISTRATOR | {"researcher"}, lambda s, v: train_model(v.actor, TrainingRequest("absent", "m"))),
    "start_training": (
        ADMINISTRATOR | {"researcher"},
        lambda s, v: jobs.start_training(v.actor, TrainingRequest("absent", "m")),
    ),
    "run_again": (ADMINISTRATOR | {"researcher"}, lambda s, v: jobs.run_again(v.actor, 0)),
    "start_disease_map": (ADMINISTRATOR | {"researcher"}, lambda s, v: jobs.start_disease_map(v.actor, "absent")),
}
ONE_PATIENT = {
    "row_of": patients.row_of,
    "row_of, in a clinic": on_clinic(patients.row_of),
    "inputs_of": patients.inputs_of,
    "open_patient": on_clinic(patients.open_patient),
    "explain": patients.explain,
    "explanation": lambda v, patient: scripting.explanation(v, patient, silent),
    "explain_over_time": patients.explain_over_time,
    "fhir": on_clinic(patients.fhir),
    "printed_summary": on_clinic(patients.printed_summary),
    "change": patients.change,
    "history": on_clinic(patients.history),
    "records_behind": lambda v, patient: patients.records_behind(v, patient, "egfr"),
    "has_stages": stages.has_stages,
    "next_stages": stages.next_stages,
    "patient_codes": lambda v, patient: patient_codes(v.actor, v.dataset, patient),
    "history_of": lambda v, patient: history_of(v.actor, v.dataset, patient),
    "add_note": lambda v, patient: marking.add_note(clinic_of(v), patient, "Seen"),
}


def allowed(site, attempt, tolerated=()):
    found = set()
    for name, actor in site.actors.items():
        try:
            attempt(replace(site.view, actor=actor))
        except Forbidden:
            continue
        except tolerated:
            pass
        found.add(name)
    return found


@pytest.mark.parametrize("name", [*WORKFLOWS, *HARMLESS])
def test_a_workflow_lets_in_its_roles_and_no_other(site, name):
    roles, attempt = (WORKFLOWS | HARMLESS)[name]
    assert allowed(site, lambda view: attempt(site, view), Refused if name in HARMLESS else ()) == roles


@pytest.mark.parametrize("name", ONE_PATIENT)
def test_a_patient_is_seen_only_by_clinicians_of_their_clinic(site, name):
    # This table has no models of next stages, and not every patient has a risk.
    tolerated = (Refused, AssertionError)
    assert allowed(site, lambda view: ONE_PATIENT[name](view, NORTH), tolerated) == CLINICIANS
    for other in (SOUTH, "CANARY-2"):
        assert allowed(site, lambda view, other=other: ONE_PATIENT[name](view, other), tolerated) == {"clinician"}


def test_no_workflow_that_takes_a_patients_id_is_missing_from_that_test():
    modules = (
        import_module(each.name) for each in pkgutil.walk_packages(ckd_core.workflows.__path__, "ckd_core.workflows.")
    )
    taking = {
        name
        for module in modules
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__
        and name[0] != "_"
        and "patient_id" in inspect.signature(function).parameters
    }
    # A former patient is in no current view; `test_previews.py` tries each role on one.
    elsewhere = {"require_patient", "export", "search_log", "former_patient"}
    assert taking - elsewhere == {name.split(",")[0] for name in ONE_PATIENT}


def test_no_page_reads_a_cohorts_rows_for_itself():
    pages = Path(ckd_core.__file__).parents[1] / "pages"
    assert [
        p.name
        for p in pages.rglob("*.py")
        if re.search(
            r"cohort\.patients|view\.scoring|\.frame\(|care\.(findings|state|found|column)\b|open_dataset|download_button\(",
            p.read_text("utf-8"),
        )
    ] == []


def test_a_clinician_of_one_clinic_lists_and_exports_only_its_patients(site):
    view = replace(site.view, actor=site.actors["north"])
    mark_all(site.view.actor, site.dataset, SOUTH)
    own, ids = {f"CANARY-{n}" for n in range(0, 900, 3)}, view.scoring.today.frame()["patient_id"]
    clinic, everyones = open_clinic(view.actor, site.dataset), owners_list(view)
    for filters in (
        worklist.Filters(),
        worklist.Filters(search="canary"),
        worklist.Filters(clinics=("North", "South")),
    ):
        listed = worklist.open_worklist(clinic, filters)
        assert set(ids[listed.rows]) == own
        assert (
            listed.counts[worklist.Listed.EVERYONE] == sum(listed.waiting.values()) + len(listed.marks.covered) == 300
        )
    assert len(everyones.rows) == 900
    for table in (
        worklist.export_table(clinic, everyones),
        worklist.describe_rows(clinic, everyones.rows, everyones.marks),
        score_table(view),
    ):
        assert set(table["patient_id"]) == own
    assert SOUTH in set(ids[everyones.marks.rows]) and set(ids[marks_of(clinic).rows]) <= own


def test_a_view_names_only_the_patients_that_its_actor_may_see(site):
    north, everyone = replace(site.view, actor=site.actors["north"]), np.arange(900)
    own = [f"CANARY-{n}" for n in range(0, 900, 3)]
    assert north.patients.frame(everyone)["patient_id"].tolist() == north.patients.frame()["patient_id"].tolist() == own
    assert north.patients.matching("canary").sum() == 300 and len(north.patients.rows_of([NORTH, SOUTH])) == 1
    for population in (north.today, north.past):
        assert "canary" not in population.frame().to_csv().lower()
        assert "canary" not in population.predictions(everyone).cohort.patients.to_csv().lower()
    assert allowed(site, lambda view: view.patients) == CLINICIANS


def test_a_researcher_gets_stable_pseudonyms_and_nothing_that_names_or_dates_anyone(site):
    view = replace(site.view, actor=site.actors["researcher"])
    table = pseudonymised.pseudonymised_cohort(view)
    assert table["pseudonym"].nunique() == 900 and table.equals(pseudonymised.pseudonymised_cohort(view))
    assert all(map(pd.api.types.is_numeric_dtype, table.drop(columns="pseudonym").dtypes))
    assert table["age"].max() <= 90 and "followup_days" not in table
    assert "canary" not in repr(quality.review_dataset(view.actor, site.dataset)).lower()
    assert "Canary" in repr(quality.review_dataset(site.view.actor, site.dataset))


def test_the_log_says_who_saw_a_patient_without_holding_their_id(site):
    viewer = with_roles("viewer", "clinician", root=site.root)
    for _ in range(3):
        patients.printed_summary(clinic_of(replace(site.view, actor=viewer)), "CANARY-77")
    set_roles(viewer)
    with pytest.raises(Forbidden):
        patients.open_patient(clinic_of(replace(site.view, actor=viewer)), "CANARY-77")
    admin = site.actors["administrator"]
    about = audit.search_log(admin, audit.Search(actions=(Action.EXPORT, Action.PATIENT)), "CANARY-77")[1]
    assert about["action"][about["person"] == viewer.person].tolist() == [Action.EXPORT] * 3 + [Action.PATIENT]
    assert audit.search_log(admin, audit.Search("viewer@", (Action.REFUSAL,)))[0] == 1
    log = audit.search_log(admin, audit.Search())[1]
    assert "canary" not in log.to_csv().lower()
    assert not set(log["patient"]) & set(pseudonymised.pseudonymised_cohort(site.view)["pseudonym"])


def test_a_patients_entries_include_the_pages_searches_and_files_that_named_them(site):
    lister = with_roles("lister", "clinician", clinics=("North",), root=site.root)
    clinic = open_clinic(lister, site.dataset)
    listed = worklist.open_worklist(clinic, worklist.Filters())
    pages = [worklist.describe_rows(clinic, rows, listed.marks) for rows in (listed.rows[:25], listed.rows[25:50])]
    first, second = (max(page["patient_id"], key=len) for page in pages)
    find_patients(clinic, second)
    audit.hand_over(lister, scripting.worklist(clinic))

    def about(patient):
        found = audit.search_log(site.actors["administrator"], audit.Search("lister@"), patient)[1]
        return list(zip(found["action"], found["detail"], found["patient"].str.endswith(" patients"), strict=True))

    in_file, on_page = (Action.EXPORT, "The worklist", True), (Action.LIST, "Worklist", True)
    assert about(first) == [in_file, on_page]
    assert about(second) == [in_file, (Action.LIST, "Search", False), on_page]
    assert about(SOUTH) == []


def test_a_job_runs_with_its_starters_name_and_an_import_is_hidden_from_others(tmp_path):
    sender, other = with_roles("sender", "clinician"), with_roles("other", "administrator")
    job = jobs.start_import(
        sender, [importing.Upload("t.csv", registry(tmp_path / "t.csv")[0].read_bytes())], "own", NO_ANSWERS
    )
    while (now := jobs.find_job(sender, job.id)).state is jobs.JobState.RUNNING:
        time.sleep(0.1)
    assert now.state is jobs.JobState.DONE and not jobs.recent_jobs(other)
    assert audit.search_log(other, audit.Search(actions=(Action.IMPORT,)))[1]["person"].tolist() == [sender.person]


def test_an_id_or_a_date_cannot_be_shown_by_making_it_a_predictor(site):
    researcher = site.actors["researcher"]
    offered = {each.label for each in predictors.predictors_on_offer(researcher, site.dataset)}
    assert "frailty" in offered and not offered & {"nhs_number", "biopsy"}
    train_model(researcher, TrainingRequest("site", "frail", "ridge", add=("frailty",)))
    seen = {
        role: drivers_of(open_view(actor, "site", "frail/ridge")) for role, actor in site.actors.items() if actor.roles
    }
    frailty, age = ([each.label for each in seen["clinician"].features].index(name) for name in ("frailty", "Age"))
    assert seen["clinician"].values[:, frailty].max() == 8 and not len(seen["administrator"].values)
    for role in ("researcher", "north"):
        assert np.isnan(seen[role].values[:, frailty]).all() and seen[role].values[:, age].max() <= 90
