"""A whole run on hostile text: it stays text, nothing is sent anywhere, and no log learns of a patient."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import openpyxl
import pandas as pd
import pytest

from tests import made_up

HOSTILE = [
    "=1+1",
    "<img src=x onerror=alert(1)>",
    "</script><b>x</b>",
    "O'Neil\"; DROP TABLE marks; --",
    "../x",
    "@x",
]
RUN = """
import json, sys
from pathlib import Path

def refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        attempts.append(event)
        raise OSError("No connection is allowed")

attempts = []
sys.addaudithook(refuse_the_network)
from ckd_core.cli import app
from ckd_core.access import site as region
from ckd_core.access.actors import owner
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.view import open_view
from ckd_core.workflows.clinic import patients, worklist
from ckd_core.workflows.clinic.marking import add_note
from ckd_core.workflows.clinic.marks import history_of
from ckd_core.workflows.jobs.faults import plain_message
from ckd_core.workflows.models import model_cards
from ckd_core.workflows.research import reporting

text, ids = json.loads(sys.argv[1])
region.set_region(owner(), "uk")
for command in (
    ["import", "t.csv", "--name", text],
    ["train", text, "--name", "m", "--learner", "xgboost", "--predictor", text],
    ["evaluate", "m"],
    ["score", text, "--model", "m", "--out", "scores.csv"],
    ["audit", "--out", "audit.csv"],
):
    app(command, standalone_mode=False)
view = open_view(owner(), text, "m")
clinic = open_clinic(owner(), view.dataset, view)
pages = [reporting.report_html(view), model_cards.card_html(view)]
for patient in ids:
    add_note(clinic, patient, patient)
    assert history_of(owner(), view.dataset, patient)[0].note == patient
    pages.append(patients.printed_summary(clinic, patient))
    plain_message(KeyError(patient))
Path("pages.json").write_text(json.dumps(pages))
Path("list.xlsx").write_bytes(worklist.export_file(clinic, worklist.open_worklist(clinic, worklist.Filters())).excel())
sys.exit(attempts or 0)
"""


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.attributes, self.texts = set(), []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.own_databases  # It forbids every connection, so PostgreSQL's too.
def test_a_whole_run_keeps_text_as_text_makes_no_connection_and_logs_no_patient(tmp_path, workspace_folder):
    table, ids, header = made_up.registry(700), [f"{each}CANARY" for each in HOSTILE], f"{HOSTILE[1]} 'q' \"q\""
    table.loc[: len(ids) - 1, "patient_id"] = ids
    table.loc[: len(ids) - 1, "death"] = 0
    table["name"], table["clinic"] = table["patient_id"], np.resize(HOSTILE, len(table))
    table[header] = table["egfr"] + np.resize([1, 5, 9], len(table))
    table.to_csv(tmp_path / "t.csv", index=False)
    ran = subprocess.run(
        [sys.executable, "-c", RUN, json.dumps([header, ids])], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr

    report, card, *summaries = map(Parsed, json.loads((tmp_path / "pages.json").read_text()))
    for page, text in [(report, header), (card, header), *zip(summaries, ids, strict=True)]:
        assert "onerror" not in page.attributes and text in "".join(page.texts)
    scores = pd.read_csv(tmp_path / "scores.csv")["patient_id"]
    assert scores[: len(ids)].tolist() == [f"'{each}" if each[0] in "=@" else each for each in ids]
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "list.xlsx").active for cell in row]
    assert set(ids) <= {cell.value for cell in cells} and "f" not in {cell.data_type for cell in cells}
    logs = [
        ran.stderr,
        (tmp_path / "audit.csv").read_text("utf-8"),
        (workspace_folder / "faults.log").read_text("utf-8"),
    ]
    assert "KeyError" in logs[2] and not any("CANARY" in each for each in logs)
