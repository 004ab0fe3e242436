"""Every page, tab and download as each role, judged by what reaches the browser."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ckd_core.access import site
from ckd_core.access.actors import Role
from ckd_core.studies.files import load_study
from ckd_core.workflows.data import importing
from ckd_core.workflows.models import training
from ckd_core.workflows.research import disease_maps
from ckd_core.workflows.site import people
from ckd_core.workflows.site.people import Roles
from tests.browser.canaries import clinics_in, write_records, write_table
from tests.browser.team import ADMINISTRATOR, CLINICIAN, NORTH, RESEARCHER, Team, elements, saved, text_of

pytestmark = pytest.mark.full

PAGES = sorted(path.stem for path in (Path(__file__).parents[2] / "pages").glob("[a-z]*.py"))
NAMED, MANAGING = {"worklist", "patient"}, {"people", "audit", "site_codes", "letter_wording"}
GUARDED_FILES = {
    "worklist.csv",
    "worklist.xlsx",
    "risk-assessment.json",
    "set-aside.csv",
    "cohort.csv",
    "audit-log.csv",
}
CLINICAL_FILES = {"worklist.csv", "worklist.xlsx", "risk-assessment.json", "cohort.csv"}
TRAINING = {"Recalibrate to these outcomes"}
POLICY = {"Put this model in service", "Retire", "Save assumptions"}
REVIEW = {"Save the mark"}
MENUS = {
    Role.CLINICIAN: "Home, Worklist, Patient, Calculator, Care rules, Quality, Upload",
    Role.ADMINISTRATOR: "Home, Care rules, Quality, Risk tiers, Cutoffs, Planning, Studies, Performance, Upload, "
    "Datasets, Models in service, People, Audit log",
    Role.RESEARCHER: "Home, Risk tiers, Disease map, Clusters, Patient map, Studies, Performance, Upload, Datasets",
}


@pytest.fixture(scope="module")
def team(tmp_path_factory, demo_workspace, provider):
    folder = tmp_path_factory.mktemp("team")
    team = Team(folder, demo_workspace, provider)
    site.set_region(team.operator, "uk")
    importing.import_dataset(team.operator, [write_table(folder / "table.csv")], "table")
    importing.import_dataset(team.operator, [write_records(folder / "records", 4000)], "records")
    study = load_study("population-onset", "codes-only")
    request = training.TrainingRequest("records", "onset", "logistic", study=study)
    training.train_model(team.operator, request)
    site.set_default_dataset(team.operator, "records", "It has the most pages")
    disease_maps.build_disease_map(team.operator, "records")
    people.set_roles(team.operator, "renal-south", Roles((Role.CLINICIAN,), ("South",)))
    with team:
        yield team
    assert not clinics_in(team.log.read_text())
    assert not (team.workspace / "faults.log").exists()


@dataclass
class Tour:
    """What one person met."""

    person: object
    refused: set = field(default_factory=set)
    buttons: set = field(default_factory=set)
    files: dict = field(default_factory=dict)
    followed: set = field(default_factory=set)
    traces: dict = field(default_factory=dict)

    def see(self, page, tabs=True):
        sent = self.person.go(page.replace("home", ""))
        if page == "worklist" and elements(sent, "dataframe"):
            self._note(page, sent)
            # The most urgent patient may have no risk, and so no file of it.
            self.person.choose("Sort by", "Highest risk")
            table = self.person.main.get_by_test_id("stDataFrame")
            page, sent = "patient", self.person.run(lambda: table.click(position={"x": 50, "y": 52}))
        self._note(page, sent)
        labels = [each.delta.add_block.tab.label for each in sent if each.delta.add_block.HasField("tab")]
        for label in labels[1:] if tabs else ():
            self._note(page, self.person.run(self.person.main.get_by_role("tab", name=label, exact=True).click))

    def _note(self, page, sent):
        alerts = elements(sent, "alert")
        assert not elements(sent, "exception") + [each for each in alerts if each.format == each.ERROR], page
        self.refused |= {page for each in alerts if each.icon == ":material/lock:"}
        self.buttons |= {each.label for each in elements(sent, "button") if not each.disabled}
        self.traces |= {clinic: (page, text) for clinic, text in clinics_in(text_of(sent)).items()}
        for link in elements(sent, "link_button"):
            if link.url.startswith("/download/") and (page, link.label) not in self.followed:
                self.followed.add((page, link.label))
                name, content = saved(self.person.fetch(link.url))
                self.files[name] = content
                self.traces |= {clinic: (name, text) for clinic, text in clinics_in(content).items()}


def toured(person, tabs=True):
    tour = Tour(person)
    for page in PAGES:
        tour.see(page, tabs)
    if tabs:
        person.choose("Dataset", "table")
        tour.followed -= {each for each in tour.followed if each[0] == "datasets"}
        tour.see("datasets")
    return tour


@pytest.mark.parametrize(
    ("subject", "roles", "clinics", "refused", "files", "buttons"),
    [
        ("clinician", CLINICIAN, {"North", "South"}, MANAGING, {*CLINICAL_FILES, "set-aside.csv"}, REVIEW),
        ("north", NORTH, {"North"}, MANAGING, CLINICAL_FILES, REVIEW),
        ("administrator", ADMINISTRATOR, set(), {*NAMED, "patient_map"}, {"audit-log.csv"}, TRAINING | POLICY),
        ("researcher", RESEARCHER, set(), NAMED | MANAGING, {"cohort.csv"}, TRAINING),
    ],
    ids=["clinician", "one clinic", "administrator", "researcher"],
)
def test_a_role_gets_its_own_pages_files_buttons_and_patients(
    team, visitor, subject, roles, clinics, refused, files, buttons
):
    person = visitor(team, subject, roles)
    menu = person.page.get_by_test_id("stSidebarNav").get_by_role("link")
    expect(menu).to_have_text([re.compile(f"{title}$") for title in MENUS[roles.roles[0]].split(", ")])
    tour = toured(person)
    assert set(tour.traces) == clinics, tour.traces
    assert set(clinics_in(person.received())) == clinics
    assert tour.refused == refused
    assert tour.files.keys() & GUARDED_FILES == files
    assert tour.files.keys() >= {"report.html", "board-report.html", "model-card.html", "disease-map.svg"}
    assert not clinics_in(tour.files.get("cohort.csv", ""))
    assert tour.buttons & (TRAINING | POLICY | REVIEW) == buttons


def test_roles_add_up_whether_held_or_from_a_group(team, visitor):
    person = visitor(team, "grouped", Roles((Role.ADMINISTRATOR, Role.RESEARCHER)))
    tour = toured(person, tabs=False)
    assert set(tour.traces) == {"South"}, tour.traces
    assert not tour.refused
    for name in ("Audit log", "Sign out"):
        expect(person.page.get_by_test_id("stSidebar").get_by_text(name)).to_be_in_viewport(ratio=1)


def test_nobody_and_no_role_get_no_page_even_first_thing_after_a_restart(team, visitor):
    for subject, screen in ((None, "Sign in"), ("newcomer", "You have no role here")):
        person = visitor(team, subject)
        person.page.goto("about:blank")
        team.restart()
        person.visit("worklist")
        for page in PAGES:
            assert [each.body for each in elements(person.go(page.replace("home", "")), "heading")] == [screen]
        assert not clinics_in(person.received())
        for kind in ("selectbox", "dataframe", "table", "plotly_chart", "link_button", "file_uploader"):
            assert not elements(person.messages, kind)
