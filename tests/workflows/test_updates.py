import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from email import message_from_bytes

import numpy as np
import pandas as pd
import pytest
from aiosmtpd.controller import Controller
from streamlit.testing.v1 import AppTest

from ckd_core.access import datasets
from ckd_core.access.actors import guest, owner
from ckd_core.access.site import set_region
from ckd_core.errors import Refused
from ckd_core.records.dataset import Dataset
from ckd_core.scoring import changes
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.in_service import views_in_service
from ckd_core.scoring.view import open_view
from ckd_core.simulate.population import write_population
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.clinic import alerts
from ckd_core.workflows.clinic.alerts import AlertState
from ckd_core.workflows.clinic.marks import history_of
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.updates import update_dataset
from ckd_core.workflows.population import cutoffs
from tests.marks import labels_of, mark_all, write_note
from tests.updating import start_or_update

PATIENTS = "patient_id,birth_date,sex,death_date,provider"
LABS = "patient_id,date,name,value,unit"
# eGFRs at which a woman of 69 with an ACR of 100 mg/g has 0.7%, 2.6%, 3.6% and 17%; the cutoffs are 3% and 5%.
LOW, NEAR, MIDDLE, HIGH = 55, 43, 40, 25


def extract(folder, **tables):
    folder.mkdir()
    for name, lines in tables.items():
        (folder / f"{name}.csv").write_text("\n".join(lines) + "\n")
    return folder


def labs(day, **egfrs):
    rows = ((f"pt-{p},{day},eGFR,{v},mL/min/1.73m2", f"pt-{p},{day},Urine ACR,100,mg/g") for p, v in egfrs.items())
    return [row for pair in rows for row in pair]


def patient(name, provider="North", died=""):
    return f"pt-{name},1950-06-01,F,{died},{provider}"


def enrolled(*names):
    return ["patient_id,start_date,end_date", *(f"pt-{name},2015-01-01," for name in names)]


def marks(dataset):
    return labels_of(open_clinic(owner(), dataset))


def raised():
    found = alerts.alerts_of(owner(), datasets.find_dataset(owner(), "clinic"))
    return sorted((a.version, a.patient_id, a.provider, a.tier or a.urgency, a.state) for a in found)


class MailServer:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.received = []

    async def handle_DATA(self, server, session, envelope):
        self.received.append((*envelope.rcpt_tos, envelope.content))
        return "250 OK"

    def __enter__(self):
        self.controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=30)
        self.controller.start()

    def __exit__(self, *_):
        self.controller.stop()


@pytest.fixture
def mail(workspace_folder):
    set_region(owner(), "north-america")
    server = MailServer()
    (workspace_folder / "mail.toml").write_text(
        f'host = "127.0.0.1"\nport = {server.port}\nsender = "kidney@example.org"\nlink = "https://example.org/k"\n'
        'others = "team@example.org"\n[providers]\nNorth = "north@example.org"\nSouth = "south@example.org"\n'
    )
    return server


def test_monthly_extracts_alert_once_each_and_lose_nothing_to_a_server_that_is_down(tmp_path, ckd, mail):
    first = {"rises": LOW, "wobbles": MIDDLE, "nears": LOW, "dies": LOW, "dialysed": LOW, "late": LOW, "stays": HIGH}
    january = labs("2020-01-31", **first)
    february = labs(
        "2020-02-29", rises=HIGH, wobbles=HIGH, nears=NEAR, dies=HIGH, dialysed=HIGH, late=HIGH, new=HIGH, mild=MIDDLE
    )
    months = [
        extract(
            tmp_path / "1",
            patients=[PATIENTS, *map(patient, first)],
            labs=[LABS, *january],
            enrollment=enrolled(*first),
        ),
        extract(
            tmp_path / "2",
            patients=[
                PATIENTS,
                patient("dies", died="2020-02-29"),
                patient("rises", "South"),
                patient("new", ""),
                patient("mild"),
            ],
            labs=[LABS, *january, *february],
            enrollment=enrolled("new", "mild"),
            procedures=["patient_id,date,code,system", "pt-dialysed,2020-02-20,90960,CPT"],
            diagnoses=["patient_id,date,code", "pt-dialysed,2020-02-20,N18.6", "pt-dialysed,2020-02-20,Z99.2"],
        ),
        extract(tmp_path / "3", labs=[LABS, *labs("2020-03-31", wobbles=MIDDLE, nears=MIDDLE)]),
        extract(
            tmp_path / "4",
            patients=[PATIENTS, patient("late", died="2020-04-10")],
            labs=[LABS, *labs("2020-04-30", wobbles=HIGH)],
        ),
    ]

    def update(month, day):
        return ckd("update", months[month], "--name", "clinic", "--complete-through", day, "--json")

    with mail:
        assert [ckd(command, months[0], "--name", "clinic").status for command in ("import", "update")] == [0, 0]
        assert raised() == mail.received == []
        for name in ("pt-stays", "pt-rises"):
            mark_all(owner(), datasets.find_dataset(owner(), "clinic"), name, note="Sent")
        assert update(1, "2020-02-29").status == 0
        assert not json.loads(update(1, "2020-02-29").out)["imported"]
    second = [
        (2, "pt-late", "North", "today", "new"),
        (2, "pt-mild", "North", "soon", "new"),
        (2, "pt-new", "Unassigned", "soon", "new"),
        (2, "pt-rises", "South", "today", "new"),
        (2, "pt-wobbles", "North", "soon", "new"),
    ]
    assert raised() == second
    assert {to: message_from_bytes(content)["Subject"] for to, content in mail.received} == {
        "north@example.org": "Kidney risk: 3 new alerts, 1 for today",
        "south@example.org": "Kidney risk: 1 new alert, 1 for today",
        "team@example.org": "Kidney risk: 1 new alert",
    }

    down = update(2, "2020-03-31")
    assert down.status == 3
    assert "north@example.org was not delivered" in down.err
    with mail:
        assert ckd("update", "--name", "clinic").status == 0
        assert [to for to, _ in mail.received[3:]] == ["north@example.org"]
        assert update(3, "2020-04-30").status == 0
        assert not json.loads(update(1, "2020-02-29").out)["imported"]
    later = [(3, "pt-nears", "North", "routine", "new"), (4, "pt-wobbles", "North", "soon", "new")]
    assert raised() == [(*second[0][:-1], "done"), *second[1:], *later]
    assert len(mail.received) == 5
    for _, content in mail.received:
        assert b"https://example.org/k" in content
        assert not any(word in content for word in (b"pt-", b"1950-", b"%", b"clinic", b"eGFR", b"Feb 2020"))

    latest = datasets.find_dataset(owner(), "clinic")
    # New results closed the two tests that were marked, and nothing hides what those results opened.
    assert marks(latest) == {"pt-rises": "", "pt-stays": "Referred; Done"}
    history = [(mark.state, mark.note == "Sent") for mark in history_of(owner(), latest, "pt-rises")]
    assert history == [("closed", False)] * 2 + [("done", True)] * 2
    assert alerts.open_alert_count(owner(), latest) == 6
    for look in (alerts.alerts_of, alerts.open_alert_count, open_clinic):
        with pytest.raises(Refused):
            look(guest(), latest)

    delete_dataset(owner(), "clinic")
    again = start_or_update(months[0]).dataset
    assert raised() == history_of(owner(), again, "pt-stays") == []


def table(tmp_path, egfrs, ids=True):
    """A kidney team follows them all, so that a rise in risk is no new referral."""
    rows = [f"{f'p{row},' * ids}69,F,{egfr},100,1" for row, egfr in enumerate(egfrs)]
    header = "patient_id," * ids + "age,sex,egfr,acr_mg_g,under_nephrology"
    folder = extract(tmp_path / str(egfrs), table=[header, *rows])
    return start_or_update(folder)


def test_new_cutoffs_alone_raise_no_alert(tmp_path):
    set_region(owner(), "north-america")
    (view,) = views_in_service(owner(), table(tmp_path, [MIDDLE, NEAR, 90]).dataset)
    cutoffs.publish_policy(view, Policy(Cutoffs.of((0.01, 0.02))), 0, "Capacity")
    table(tmp_path, [MIDDLE, NEAR, MIDDLE])
    assert raised() == [(2, "p2", "Unassigned", "High", "new")]


def test_row_numbers_carry_neither_reviews_nor_alerts_to_the_next_version(tmp_path):
    set_region(owner(), "north-america")
    first = table(tmp_path, [15, HIGH], ids=False).dataset
    mark_all(owner(), first, "1")
    assert marks(first) == {"1": "Done"}
    assert marks(table(tmp_path, [HIGH, 15], ids=False).dataset) == {}
    assert raised() == []


def test_a_host_that_is_not_loopback_gets_no_mail_without_tls(tmp_path, mail, monkeypatch):
    monkeypatch.setattr("ckd_core.workspace.mail._is_loopback", lambda host: False)
    table(tmp_path, [LOW, LOW])
    with mail:
        (failure,) = table(tmp_path, [LOW, HIGH]).digests.failures
    assert "STARTTLS" in failure
    assert mail.received == []


def test_extracts_added_at_once_keep_every_result_once_and_later_details_win(tmp_path):
    spans, bound = "patient_id,start_date,end_date", "pt-a,2020-01-15,eGFR,>60,mL/min/1.73m2"
    first = extract(
        tmp_path / "1",
        patients=[PATIENTS + ",insurer", patient("a") + ",Acme", patient("b") + ",Acme"],
        labs=[LABS, bound, *labs("2020-01-31", b=40)],
        enrollment=[spans, "pt-a,2015-01-01,", "pt-b,2015-01-01,"],
    )
    second = extract(
        tmp_path / "2",
        patients=[PATIENTS, "pt-a,1951-06-01,F,,South", patient("b", died="2020-01-20")],
        enrollment=[spans, "pt-a,2015-01-01,2020-04-30"],
    )
    third = extract(tmp_path / "3", labs=[LABS, bound, *labs("2020-02-29", a=50)])
    actor = owner()
    import_dataset(actor, [first], "clinic")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda folder: update_dataset(actor, [folder], "clinic"), [second, third, third]))
    every = datasets.versions(actor, "clinic")
    stored = Dataset(every[-1].folder)
    assert len(every) == 3
    assert datasets.complete_through(actor, every[-1]) == date(2020, 2, 29)
    notes = [note for version in every for note in datasets.import_report(actor, version).notes]
    assert notes.count("Left out 2 rows of earlier extracts: dated after death.") == 1
    person = pd.read_parquet(stored.patients_path).iloc[0]
    assert (person["birth_date"], person["provider"], person["extra:insurer"]) == (date(1951, 6, 1), "South", "Acme")
    with stored.connect() as connection:
        assert connection.sql("SELECT value, bound FROM measurements").fetchall() == [(60, 1), (100, 0), (50, 0)]
        ends = connection.sql("SELECT end_date FROM events WHERE kind = 'enrollment'").fetchall()
        assert ends == [(date(2020, 4, 30),), (None,)]
    with pytest.raises(Refused, match="another shape of data"):
        table(tmp_path, [LOW, LOW])


def test_the_inbox_lists_alerts_by_state(tmp_path):
    def page():
        from ckd_core.access.actors import owner
        from ckd_core.access.datasets import find_dataset
        from ckd_core.scoring.care import open_clinic
        from pages.widgets.clinic.inbox import inbox

        inbox(open_clinic(owner(), find_dataset(owner(), "clinic")))

    set_region(owner(), "north-america")
    table(tmp_path, [LOW, LOW])
    app = AppTest.from_function(page, default_timeout=60)
    assert "No alerts yet" in app.run().info[0].value
    dataset = table(tmp_path, [HIGH, MIDDLE]).dataset
    alerts.mark_alerts(owner(), dataset, [alerts.alerts_of(owner(), dataset)[0].id], AlertState.DONE)
    assert [said.split(": ")[-1] for said in app.run().dataframe[0].value["Alert"]] == ["Intermediate tier"]
    assert list(app.radio[0].set_value("Done").run().dataframe[0].value["Id"]) == ["p0"]


def test_overlapping_extracts_add_up_to_one_import_of_everything(tmp_path):
    whole, parts = extract(tmp_path / "whole"), [extract(tmp_path / str(part)) for part in range(3)]
    write_population(whole, 150, 0)
    for path in whole.glob("*.csv"):
        rows = pd.read_csv(path, dtype=str, keep_default_na=False)
        if "date" not in rows:
            rows.to_csv(parts[0] / path.name, index=False)
            continue
        year = rows["date"].str[:4].astype(int)
        for part, within in zip(parts, (year <= 2018, year.between(2018, 2020), year >= 2020), strict=True):
            rows[within].to_csv(part / path.name, index=False)
    added = None
    for part in parts:
        added = import_dataset(owner(), [part], "parts", onto=added)
    at_once = import_dataset(owner(), [whole], "whole")
    assert datasets.contents(owner(), added) == datasets.contents(owner(), at_once)
    for name in ("patients", "measurements", "terms", "events"):
        stored = (pd.read_parquet(each.folder / f"{name}.parquet") for each in (added, at_once))
        tables = (rows.drop(columns=["source_file", "source_row"], errors="ignore").astype(str) for rows in stored)
        pd.testing.assert_frame_equal(*(rows.sort_values(list(rows), ignore_index=True) for rows in tables))


def test_a_guest_neither_reviews_nor_reads_notes_on_the_demo():
    demo = make_demo(owner(), 100)
    patient = open_clinic(owner(), demo).patients.frame()["patient_id"].iloc[0]
    write_note(owner(), demo, patient, "Private")
    assert [(each.state, each.note) for each in history_of(guest(), demo, patient)] == [("note", "")]
    with pytest.raises(Refused, match="A guest cannot"):
        write_note(guest(), demo, patient)


def test_patients_numbered_from_one_are_followed_into_the_next_table_and_those_without_an_id_are_not(tmp_path):
    def saved(name, *egfrs):
        rows = [f"{patient},69,F,{egfr},100,1" for patient, egfr in zip((1, 2, 3, ""), egfrs, strict=True)]
        (tmp_path / name).write_text("\n".join(["patient_id,age,sex,egfr,acr_mg_g,under_nephrology", *rows]))
        return [tmp_path / name]

    set_region(owner(), "north-america")
    import_dataset(owner(), saved("first.csv", LOW, LOW, LOW, LOW), "clinic")
    update_dataset(owner(), saved("next.csv", LOW, HIGH, LOW, HIGH), "clinic")
    view = open_view(owner(), "clinic", "kfre-4-north-america")
    assert np.isnan(changes.earlier_risk(view)).tolist() == [False, False, False, True]
    assert [(patient, tier) for _, patient, _, tier, *_ in raised()] == [("2", "High")]
