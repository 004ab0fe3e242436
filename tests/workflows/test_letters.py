import io
import json
import re
import shutil
import zipfile
from dataclasses import replace
from datetime import date, timedelta

import docx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ckd_core import api
from ckd_core.access.actors import guest, owner
from ckd_core.access.datasets import find_dataset
from ckd_core.care.findings import Findings
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Forbidden, Refused
from ckd_core.features.history import kidney_courses, patient_history
from ckd_core.ingest.extracts import given_births
from ckd_core.reports.letters.for_patients import in_100, range_in_100
from ckd_core.reports.letters.recipients import barred
from ckd_core.reports.letters.wording import STANDARD_WORDING, LetterKind, LetterWording
from ckd_core.scoring.care import open_clinic
from ckd_core.workflows.clinic import letters, patients
from ckd_core.workflows.clinic.marking import Marking, mark_actions
from ckd_core.workflows.clinic.marks import MarkState
from ckd_core.workflows.site import stationery
from ckd_core.workflows.site.audit import Search, search_log
from tests.care.clinics import clinic_of, results, worklist_of
from tests.marks import mark_all
from tests.record_tables import INDEX, Diagnosis, Medication, Patient, day, egfr, imported, imported_files, written

REFERRAL, GP, PATIENT = LetterKind


def steady(patient, creatinine, acr=None, born=date(1955, 3, 7)):
    days = (-700, -380, -190, -10)
    urine = results(patient, "acr", dict.fromkeys(days, acr)) if acr else []
    return [Patient(patient, born, "M"), *results(patient, "creatinine", dict.fromkeys(days, creatinine)), *urine]


RECORDS = [
    *steady("refer", 2.6, 400),
    Medication("refer", day(-20), "Ramipril 5 mg"),
    *steady("mild", 1.45, 10),
    *steady("no-acr", 2.2),
    *steady("well", 0.9, 5),
    *steady("cysts", 0.9, 5),
    Diagnosis("cysts", day(-400), "Q61.2"),
    *steady("potassium", 2.6, 400),
    *results("potassium", "potassium", {0: 6.7}),
    *steady("dialysis", 7, 400),
    Diagnosis("dialysis", day(-400), "Z99.2"),
    *steady("child", 1.6, 400, born=date(2008, 2, 2)),
    *steady("metformin", 2.6, 3, born=date(1930, 2, 2)),
    Medication("metformin", day(-20), "Metformin 500 mg"),
    Patient("unstable", date(1955, 3, 7), "M"),
    *results("unstable", "creatinine", {-300: 1.0, -200: 1.0, -120: 2.4}),
    *steady("falling", 1.0, 40)[5:],
    Patient("falling", date(1975, 3, 7), "M"),
    *results("falling", "creatinine", {-1000: 1.0, -700: 1.15, -380: 1.3, -190: 1.5, -10: 1.6}),
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("letters")
    return clinic_of(folder / "workspace", [written(folder, RECORDS)], "uk", INDEX)


@pytest.fixture
def clinic(stored, workspace_folder):
    """A copy, for a test that changes it."""
    shutil.copytree(stored.actor.workspace.root, workspace_folder)
    return open_clinic(owner(), find_dataset(owner(), "clinic"))


def mailing_of(clinic, kind, *ids):
    rows = clinic.patients.rows_of(ids) if ids else np.arange(len(clinic.care.state))
    return letters.plan_mailing(clinic, rows, kind, by_name=bool(ids))


def text_of(content):
    body = docx.Document(io.BytesIO(content)).element.body
    return "\n".join(paragraph.text for paragraph in body.xpath(".//w:p"))


def letter(clinic, kind, *ids):
    return text_of(letters.letters_file(clinic, mailing_of(clinic, kind, *ids)))


def reasons(clinic, mailing):
    return dict(letters.left_out_table(clinic, mailing).to_numpy())


def test_a_referral_has_identifiers_criteria_results_a_graph_drugs_and_the_worklists_risk(stored):
    content = letters.letters_file(stored, mailing_of(stored, REFERRAL, "refer"))
    text, risk = text_of(content), worklist_of(stored).loc["refer", "risk"]
    assert "Id refer · Born 7 Mar 1955 · 64 years · Male" in text
    assert f"Refer to nephrology: KFRE {risk:.0%} in 5 years" in text and "NICE NG203" in text
    assert f"Kidney failure within 5 years: {risk:.0%}" in text
    assert "Creatinine\n230 µmol/L\n21 Dec 2019" in text and "Ramipril 5 mg (11 Dec 2019)" in text
    assert len(docx.Document(io.BytesIO(content)).inline_shapes) == 1 and "Synthetic" not in text


def test_each_letter_starts_a_page_and_has_its_own_patient_in_the_footer(stored):
    mailing = mailing_of(stored, GP)
    sections = docx.Document(io.BytesIO(letters.letters_file(stored, mailing))).sections
    footers = [re.search(r"Id (\S+)", each.footer.paragraphs[0].text)[1] for each in sections]
    assert footers == list(letters.ids_of(stored, mailing.rows)) and len(footers) > 5
    assert {each.start_type.name for each in sections} == {"NEW_PAGE"}


@pytest.mark.parametrize("kind", LetterKind)
def test_everyone_gets_a_letter_or_is_left_out_with_a_reason(stored, kind):
    mailing = mailing_of(stored, kind)
    everyone = [*letters.ids_of(stored, mailing.rows), *letters.left_out_table(stored, mailing)["patient_id"]]
    assert sorted(everyone) == sorted({row.patient_id for row in RECORDS})
    assert "well" in reasons(stored, mailing) and "potassium" in letters.ids_of(stored, mailing.for_today)


def test_some_patients_are_not_written_to_even_by_name(stored):
    expected = {"potassium": "today", "child": "Under 18", "dialysis": "dialysis", "unstable": "unstable"}
    mailing = mailing_of(stored, PATIENT, *expected)
    assert all(word in reasons(stored, mailing)[patient] for patient, word in expected.items())
    with pytest.raises(Refused, match="nobody to write to"):
        letters.letters_file(stored, mailing)


def test_a_list_never_breaks_the_news_of_near_failure_even_to_those_with_a_kidney_team():
    patients = Findings(pd.DataFrame({"age": 60, "egfr": [11, 18, 25], "under_nephrology": 1}), "uk")
    assert ["in person" in reason for reason in barred(patients, PATIENT, by_name=False)] == [True, True, False]
    assert not barred(patients, PATIENT, by_name=True).any()


@pytest.mark.parametrize("kind", [REFERRAL, GP])
def test_a_clinician_is_warned_first_of_care_today_and_given_no_risk_that_cannot_hold(stored, kind):
    text = letter(stored, kind, "potassium")
    assert text.index("Needs care today") < text.index("potassium 6.7") < text.index("Dear")
    text = letter(stored, kind, "child", "dialysis", "unstable")
    assert text.count("kidney failure is not estimated") == 3 and not re.search(r"within \d years", text)


def test_a_patient_is_told_so_many_in_100_and_a_range_stays_a_range(stored):
    listed = worklist_of(stored)
    count = round(listed.loc["refer", "risk"] * 100)
    text = letter(stored, PATIENT, "refer")
    assert f"About {count} in 100 people" in text and f"other {100 - count} would not" in text and "%" not in text
    low, high = re.search(r"Between (\d+) and (\d+) in 100", letter(stored, PATIENT, "no-acr")).groups()
    assert int(low) <= listed.loc["no-acr", "risk_low"] * 100 < listed.loc["no-acr", "risk_high"] * 100 <= int(high)


def test_a_low_figure_never_belies_an_urgent_action_or_a_fall(stored):
    assert (worklist_of(stored).loc[["metformin", "falling", "mild"], "risk"] < 0.05).all()
    urgent, falling = letter(stored, PATIENT, "metformin"), letter(stored, PATIENT, "falling")
    assert "Please telephone us" in urgent and "falling faster" in falling and "in 100" not in urgent + falling
    assert "Fewer than 1 in 100" in letter(stored, PATIENT, "mild")


def test_a_hereditary_disease_is_not_said_to_need_tests_to_show_that_it_lasts(stored):
    text = letter(stored, PATIENT, "cysts")
    assert "can run in families" in text and "whether it is long-term" not in text


def test_counts_in_100_never_claim_none_or_all():
    assert [in_100(each) for each in (0.004, 0.124, 0.996)] == ["fewer than 1", "about 12", "more than 99"]
    ranges = ((0.029, 0.241), (0.002, 0.031), (0.001, 0.004), (0.07, 0.07))
    assert [range_in_100(*each) for each in ranges] == ["between 2 and 25", "up to 4", "fewer than 1", "about 7"]


def test_marks_are_heeded_and_their_notes_are_printed_nowhere(clinic):
    snooze = Marking(MarkState.SNOOZED, "PRIVATE", date.today() + timedelta(9))
    assert "Start a statin" in letter(clinic, GP, "refer")
    mark_actions(clinic, [("refer", "refer"), ("refer", "statin"), ("metformin", "metformin")], snooze)
    assert "snoozed" in reasons(clinic, mailing_of(clinic, REFERRAL))["refer"]
    printed = [letter(clinic, kind, "refer", "metformin") for kind in LetterKind]
    assert "Refer to nephrology: KFRE" in printed[0] and "Stop metformin" in printed[1]
    assert "Start a statin" not in letter(clinic, GP, "refer")
    assert "PRIVATE" not in "".join([*printed, patients.printed_summary(clinic, "refer")])
    mark_actions(clinic, [("refer", "refer")], Marking(MarkState.DONE))
    assert "refer" in letters.ids_of(clinic, mailing_of(clinic, REFERRAL).rows)
    assert "We are referring you" in letter(clinic, PATIENT, "refer")


def test_a_doctor_is_told_when_marks_may_be_why_no_action_is_listed(clinic):
    mark_all(owner(), clinic.dataset, "mild", MarkState.DECLINED)
    assert "Routine actions that are done, declined or snoozed are left out" in letter(clinic, GP, "mild")


def test_the_sites_words_and_a_patients_name_stay_text(tmp_path, workspace_folder):
    name = "{age} <w:br/> & =1+1 \x13 INCLUDETEXT \x15"
    table = f"patient_id,name,age,sex,egfr,acr_mg_g,medications\n7,{name},60,F,25,300,Ramipril 5 mg; aspirin\n"
    (tmp_path / "table.csv").write_text(table)
    clinic, logo = clinic_of(workspace_folder, [tmp_path / "table.csv"], "north-america"), io.BytesIO()
    Image.new("RGB", (3000, 1000)).save(logo, "JPEG")
    stationery.set_letterhead(owner(), "St <b>Elsewhere</b>\nRoad\x00 1", logo.getvalue())
    typed = LetterWording("For {Patient id}", "Hello {name}, {{ 7*7 }} {name.__class__} %s {", "Bye \ud800{doctor}")
    stationery.set_wording(owner(), REFERRAL, typed)
    content = letters.letters_file(clinic, mailing_of(clinic, REFERRAL))
    text = text_of(content)
    assert text.strip().startswith("St <b>Elsewhere</b>\nRoad  1\nFor 7") and text.endswith("[Doctor]")
    assert re.search(r"Hello \{age} <w:br/> & =1\+1 +INCLUDETEXT *, \{\{ 7\*7 }} \{name.__class__} %s \{", text)
    assert "300 mg/g" in text and "Ramipril 5 mg; aspirin" in text and "Date of birth not in these data" in text
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert b"<w:fld" not in archive.read("word/document.xml")
    assert docx.Document(io.BytesIO(content)).sections[0].page_width.inches == 8.5
    assert "Hello [Name]" in text_of(stationery.sample_file(owner(), REFERRAL))
    stationery.set_wording(owner(), REFERRAL, STANDARD_WORDING[REFERRAL])
    assert stationery.wording(owner(), REFERRAL) == STANDARD_WORDING[REFERRAL]
    assert search_log(owner(), Search("Wording: Referral"))[0] == 2


def test_an_unknown_placeholder_or_an_unreadable_logo_is_refused():
    with pytest.raises(Refused, match=r"closing has \{nhs_number\}"):
        stationery.set_wording(owner(), GP, replace(STANDARD_WORDING[GP], closing="{nhs_number}"))
    with pytest.raises(Refused, match="logo could not be read"):
        stationery.set_letterhead(owner(), "Site", b"<svg/>")
    assert stationery.wording(owner(), GP) == STANDARD_WORDING[GP] and not stationery.letterhead(owner()).text


def test_too_many_are_refused_and_a_list_can_be_taken_in_parts(stored, monkeypatch):
    everyone, whole = np.arange(len(stored.care.state)), mailing_of(stored, PATIENT).rows.tolist()
    monkeypatch.setattr(letters, "MOST_LETTERS", 2)
    with pytest.raises(Refused, match="up to 2 letters"):
        mailing_of(stored, PATIENT)
    parts = [letters.plan_mailing(stored, everyone, PATIENT, first=2, skip=skip).rows for skip in (0, 2, 4)]
    assert np.concatenate(parts).tolist() == whole


def test_the_command_and_the_api_agree_and_a_search_for_a_patient_finds_their_letters(clinic, ckd, tmp_path):
    def logged():
        return np.array([search_log(owner(), Search("A letter"), each)[0] for each in ("refer", "mild", "well")])

    out, before = tmp_path / "letters.docx", logged()
    said = json.loads(ckd("letters", "clinic", "--kind", "referral", "--out", out, "--json").out)
    assert said["patients"][0] == "potassium" and said["letters"] == len(docx.Document(out).sections)
    assert {"patient_id": "mild", "reason": "No referral is open"} in said["left_out"]
    assert api.letters("clinic", "referral", out).patients == tuple(said["patients"])
    assert api.letters("clinic", "gp", out, patients="mild").patients == ("mild",)
    assert (logged() - before).tolist() == [2, 1, 0]
    for wrong in (("--patient", "CANARY"), ("--clinic", "Nowhere"), ("--urgency", "now"), ("--first", "0")):
        refused = ckd("letters", "clinic", "--kind", "gp", "--out", tmp_path / "none.docx", *wrong)
        assert refused.status == 2 and "CANARY" not in refused.err and not (tmp_path / "none.docx").exists()


def test_every_demo_letter_says_that_it_is_synthetic_and_a_guest_gets_none(demo_workspace, workspace_folder):
    shutil.copytree(demo_workspace, workspace_folder)
    clinic = open_clinic(owner(), find_dataset(owner(), "demo"))
    mailing = letters.plan_mailing(clinic, np.arange(500), PATIENT, first=3)
    assert text_of(letters.letters_file(clinic, mailing)).count("this is not a real patient") == 3
    with pytest.raises(Forbidden):
        letters.letters_file(replace(clinic, actor=guest()), mailing)


def test_many_courses_are_those_of_each_patient_alone(stored):
    people, equations = np.array([8, 4, 0, 7]), equations_of("uk")
    with stored.care.source.open() as source:
        courses = kidney_courses(source, people, np.array([day_number(INDEX) - 15 * n for n in range(4)]), equations)
        for n, (person, course) in enumerate(zip(people, courses, strict=True)):
            alone = patient_history(source, person, day(-15 * n), equations)
            assert course.taking == alone.taking
            assert course.egfr["value"].tolist() == alone.results_of("egfr")["value"].tolist()


def test_an_estimated_date_of_birth_is_never_given(tmp_path):
    (tmp_path / "long.csv").write_text("patient_id,date,age,sex,egfr\na,2018-03-03,60,F,40\na,2019-09-09,61,F,38\n")
    assert given_births(imported_files(tmp_path / "aged", tmp_path / "long.csv"), np.array([0])).isna().all()
    years = [Patient("a", date(1950, 7, 1)), Patient("b", date(1961, 7, 1)), Patient("c", date(1961, 4, 9))]
    dataset = imported(tmp_path, [*years, *(egfr(each, -5, 40) for each in "abc")])
    assert given_births(dataset, np.array([2, 0])).notna().tolist() == [True, False]
