"""What a clinic stores in its daily work, for a stored workspace: made once by `fill`, and checked by `read_back`."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date, timedelta

from ckd_core.access import site
from ckd_core.access.datasets import find_dataset
from ckd_core.ingest.site_codes.meanings import TermMeaning
from ckd_core.planning.budget import Assumptions
from ckd_core.reports.letters.wording import LetterKind
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.view import open_view
from ckd_core.workflows.clinic import alerts, marking, worklist
from ckd_core.workflows.clinic.marks import MarkState, history_of, marks_of
from ckd_core.workflows.data import holds, site_codes
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.reverting import revert_dataset, version_history
from ckd_core.workflows.data.updates import apply_site_codes, update_dataset
from ckd_core.workflows.population import planning
from ckd_core.workflows.site import stationery
from ckd_core.workflows.site.audit import Search, search_log
from tests import site_codes as own_codes
from tests.clinic_lists import clinic_list

MARKED = {"done": MarkState.DONE, "declined": MarkState.DECLINED, "snoozed": MarkState.SNOOZED}


def fill(actor, folder):
    """`monthly` is a clinic's list, with marks, alerts and a held extract. `coded` has records in the site's codes."""
    referred = {each: {"egfr": 20, "under_nephrology": 0} for each in MARKED}
    steady = {f"P{number:02}": {"acr_mg_g": 20 + 3 * number} for number in range(50)}
    first = import_dataset(actor, [clinic_list(folder / "1.csv", **referred, **steady, ill={})], "monthly")
    clinic = open_clinic(actor, first)
    for patient, state in MARKED.items():
        task = marking.open_tasks(clinic, clinic.patients.rows_of([patient]), marks_of(clinic))[0].task
        decided = marking.Marking(state, f"Why {patient}", date.today() + timedelta(7))
        marking.mark_actions(clinic, [(patient, task)], decided)
    later = referred | {"ill": {"potassium": 6.6}}
    second = update_dataset(actor, [clinic_list(folder / "2.csv", **later, **steady)], "monthly").dataset
    clinic = open_clinic(actor, second)
    listed = worklist.open_worklist(clinic, worklist.Filters())
    worklist.describe_rows(clinic, listed.rows[:3], listed.marks)
    wrong_unit = {name: {"acr_mg_g": each["acr_mg_g"] * 8.84} for name, each in steady.items()}
    with suppress(holds.Held):
        update_dataset(actor, [clinic_list(folder / "3.csv", **later, **wrong_unit)], "monthly")
    planning.remember_assumptions(open_view(actor, second, "kfre-4-north-america"), Assumptions("EUR", 12, 150, 60_000))

    coded = import_dataset(actor, [own_codes.write_records(folder / "coded")], "coded")
    term = next(each.term for each in site_codes.undecided(actor, coded)[0] if each.term.label == own_codes.SERUM)
    site_codes.map_term(actor, coded, term, TermMeaning(("creatinine_mg_dl",), "umol/L"), "Asked the laboratory")
    apply_site_codes(actor, "coded")
    for day, patient in (("2024-03-20", "p01"), ("2024-03-25", "p02")):
        update_dataset(actor, [own_codes.month(folder / day, day, patient)], "coded", accept=True)
    revert_dataset(actor, "coded", 3, "A test file")

    stationery.set_letterhead(actor, "The kidney clinic", b"")
    stationery.set_wording(actor, LetterKind.GP, replace(stationery.wording(actor, LetterKind.GP), title="Our title"))
    site.set_race_term(actor, True, "As published")


def read_back(actor):
    """Only what was stored, and nothing that a later release's rules may judge otherwise."""
    monthly, coded = find_dataset(actor, "monthly"), find_dataset(actor, "coded")
    state = open_clinic(actor, coded).care
    found = {
        "marks": [
            [each.task, each.state, each.note, each.due] for name in MARKED for each in history_of(actor, monthly, name)
        ],
        "lists that named a patient": search_log(actor, Search("Worklist"), "ill")[0],
        "alerts": [[each.patient_id, each.urgency, each.action] for each in alerts.alerts_of(actor, monthly)],
        "holds": [each.doubts for each in holds.open_holds(actor, monthly)],
        "prices": asdict(planning.assumptions(open_view(actor, monthly, "kfre-4-north-america"))),
        "site codes": [[each.term.label, each.meaning.standards] for each in site_codes.mapped_terms(actor)],
        "versions": [[each.patients, each.restores, each.undone] for each in version_history(actor, "coded")],
        "days since an eGFR": dict(zip(state.column("patient_id"), state.column("egfr_days").tolist(), strict=True)),
        "letters": [stationery.letterhead(actor).text, stationery.wording(actor, LetterKind.GP).title],
        "race term": site.uses_race_term(actor),
    }
    return json.loads(json.dumps(found, default=str))
