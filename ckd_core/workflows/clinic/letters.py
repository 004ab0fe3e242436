"""Letters for one patient or a list: who gets one, and the Word file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from ckd_core.access.actors import Action, Permission
from ckd_core.care.findings import Findings
from ckd_core.care.rules import RULES, ActionKind, Urgency
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.source import day_numbers
from ckd_core.errors import Refused
from ckd_core.features.history import KidneyCourse, kidney_courses
from ckd_core.ingest.cells import counted, first_few
from ckd_core.ingest.extracts import given_births
from ckd_core.progress import Progress, one_by_one, portion, silent
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic.worklist import why_no_risk
from ckd_core.reports.downloads import TableFile, table_file
from ckd_core.reports.letters.composing import Stationery, compose
from ckd_core.reports.letters.recipients import MARKED, NEEDS_CARE_TODAY, NOT_DUE, barred
from ckd_core.reports.letters.subjects import LetterRisk, letter_subjects
from ckd_core.reports.letters.word import word_file
from ckd_core.reports.letters.wording import MOST_LETTERS, LetterKind
from ckd_core.scoring.care import Clinic, open_clinic, views_of
from ckd_core.statistics.arrays import BoolArray, IntArray
from ckd_core.workflows.clinic import worklist
from ckd_core.workflows.clinic.finding import names_of
from ckd_core.workflows.clinic.marks import AWAITED, Marks, marks_of
from ckd_core.workflows.site import stationery
from ckd_core.workflows.site.audit import export_to

NOT_IN_THIS_PART = "Not in the part of the list that was asked for"
_REFERS = np.array([rule.kind is ActionKind.REFER for rule in RULES])
_ROUTINE = np.array([rule.urgency is Urgency.ROUTINE for rule in RULES])


@dataclass(frozen=True, eq=False)
class Mailing:
    """Each patient who was asked for is in `rows`, and gets a letter, or else is in `left_out`, by the reason."""

    kind: LetterKind
    rows: IntArray
    left_out: dict[str, IntArray]
    for_today: IntArray
    """Those who need care today, with a letter or without."""

    @property
    def left_out_lines(self) -> list[str]:
        return [f"{len(rows):,} left out. {reason}." for reason, rows in self.left_out.items()]


@dataclass(frozen=True)
class LetterChoice:
    """Whom a command asks for. With nothing given, the whole worklist in its order."""

    patients: tuple[str, ...] = ()
    clinics: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    urgencies: tuple[str, ...] = ()
    first: int | None = None
    skip: int = 0


@dataclass(frozen=True, eq=False)
class LettersWritten:
    """`patients` have a letter, in the file's order. `needs_care_today` must be telephoned, with a letter or not."""

    dataset: str
    kind: str
    synthetic: bool
    patients: tuple[str, ...]
    needs_care_today: tuple[str, ...]
    left_out: pd.DataFrame
    """`patient_id, reason`."""


def plan_mailing(
    clinic: Clinic, rows: IntArray, kind: LetterKind, by_name: bool = False, first: int | None = None, skip: int = 0
) -> Mailing:
    """`by_name` is for patients whom someone has chosen one by one. `first` and `skip` count those due a letter."""
    if skip < 0 or (first is not None and first < 1):
        raise Refused("Ask for the first 1 or more letters, and skip 0 or more.")
    care, waiting = clinic.care, clinic.patients.among(rows)
    today, left_out = waiting[care.column("urgency")[waiting] == Urgency.TODAY], {}
    if kind is LetterKind.PATIENT:
        left_out[NEEDS_CARE_TODAY], waiting = today, waiting[care.column("urgency")[waiting] != Urgency.TODAY]
    not_due = np.zeros(len(waiting), dtype=bool) if by_name else ~_is_due(clinic, kind)[waiting]
    marked = ~not_due & np.isin(waiting, [] if by_name else _all_settled(marks_of(clinic), kind))
    unwanted = {MARKED: waiting[marked], NOT_DUE[kind]: waiting[not_due]}
    waiting, due = waiting[~(not_due | marked)], waiting[:0]
    # Only as many records are read as the file could hold, so that a list of a million is refused at once.
    enough = skip + min(first or MOST_LETTERS + 1, MOST_LETTERS + 1)
    while len(waiting) and len(due) < enough:
        some, waiting = waiting[: 2 * MOST_LETTERS], waiting[2 * MOST_LETTERS :]
        reasons = barred(care.findings(some), kind, by_name)
        for reason in sorted(set(reasons) - {""}):
            left_out[reason] = np.concatenate([left_out.get(reason, some[:0]), some[reasons == reason]])
        due = np.concatenate([due, some[reasons == ""]])
    if len(due[skip:enough]) > MOST_LETTERS:
        raise Refused(
            f"One file holds up to {MOST_LETTERS:,} letters, and this would be more. "
            "Narrow the list, such as to one practice, or ask for a part of it."
        )
    left_out |= unwanted | {NOT_IN_THIS_PART: np.concatenate([due[:skip], due[enough:], waiting])}
    return Mailing(kind, due[skip:enough], {reason: each for reason, each in left_out.items() if len(each)}, today)


def left_out_table(clinic: Clinic, mailing: Mailing) -> pd.DataFrame:
    """`patient_id, reason`, with the gravest reasons first."""
    groups = (
        clinic.patients.frame(rows, ["patient_id"]).assign(reason=reason) for reason, rows in mailing.left_out.items()
    )
    table = pd.concat([pd.DataFrame(columns=["patient_id", "reason"]), *groups], ignore_index=True)
    clinic.actor.record_list(Action.LIST, "Left out of letters", clinic.dataset.name, table["patient_id"])
    return table


def left_out_file(clinic: Clinic, mailing: Mailing) -> TableFile:
    """`left_out_table` with names, for whoever must telephone them."""
    table = left_out_table(clinic, mailing)
    table.insert(1, "name", table["patient_id"].map(names_of(clinic, table["patient_id"])))
    said = f"{mailing.kind.label}: the patients who were left out."
    return table_file(table, {"patient_id": "Id", "reason": "Why there is no letter"}, said)


def letters_file(clinic: Clinic, mailing: Mailing, progress: Progress = silent) -> bytes:
    """Each letter has an entry in the audit log, which a search for that patient finds.

    The entry does not give its kind, since that a patient is referred is not for an administrator to know.
    """
    actor, care, kind = clinic.actor, clinic.care, mailing.kind
    actor.require(Permission.EXPORT)
    if not len(rows := clinic.patients.among(mailing.rows)):
        raise Refused(" ".join(["There is nobody to write to.", *mailing.left_out_lines]))
    progress(0.1, "Reading their records")
    patients = care.findings(rows)
    marks = marks_of(clinic)
    referred = np.isin(rows, marks.table["row"][marks.table["hides"] & marks.table["state"].isin(AWAITED)])
    patients = Findings(patients.facts.assign(referred=referred, **_from_the_files(clinic, rows)), care.region)
    # What is urgent is said whatever its mark, and a referral gives all its criteria.
    optional = _ROUTINE & ~_REFERS if kind is LetterKind.REFERRAL else _ROUTINE
    opened = care.opened(rows) & ~(_settled(marks).passed_over_for(rows) & optional)
    subjects = letter_subjects(patients, opened, _risks(clinic, patients), _courses(clinic, patients))
    words, head = stationery.wording(actor, kind), stationery.letterhead(actor)
    shared = Stationery(kind, words, head, date.today(), clinic.dataset.synthetic)
    writing = portion(progress, 0.3, 0.9)
    made = word_file(
        (compose(each, shared) for each in one_by_one(subjects, writing, "Writing the letters")), shared, care.region
    )
    progress(0.9, "Entering them in the audit log")
    with actor.workspace.database.writing():
        for patient_id in patients.facts["patient_id"]:
            actor.record(Action.EXPORT, "A letter", clinic.dataset.name, patient_id)
    return made


def write_letters(
    clinic: Clinic, kind: str, choice: LetterChoice, out: Path, progress: Progress = silent
) -> LettersWritten:
    """For `ckd letters` and the API."""
    if kind not in list(LetterKind):
        raise Refused(f"'{kind}' is not a kind of letter. Choose from: {', '.join(LetterKind)}.")
    if out.suffix.lower() in (".pdf", ".html", ".doc", ".csv", ".txt", ".rtf", ".odt"):
        raise Refused(f"Letters are a Word file, which would not open as {out.suffix}. End the name with .docx.")
    progress(0, "Finding who is due a letter")
    rows, name = _chosen(clinic, choice), clinic.dataset.name
    mailing = plan_mailing(clinic, rows, LetterKind(kind), bool(choice.patients), choice.first, choice.skip)
    export_to(clinic.actor, out, counted(len(mailing.rows), "letter"), letters_file(clinic, mailing, progress), name)
    written, today = (ids_of(clinic, each) for each in (mailing.rows, mailing.for_today))
    return LettersWritten(name, kind, clinic.dataset.synthetic, written, today, left_out_table(clinic, mailing))


def ids_of(clinic: Clinic, rows: IntArray) -> tuple[str, ...]:
    return tuple(clinic.patients.frame(rows, ["patient_id"])["patient_id"])


def _chosen(clinic: Clinic, choice: LetterChoice) -> IntArray:
    _require_known("an urgency", choice.urgencies, [each.word for each in reversed(Urgency)])
    for column, names in (("clinic", choice.clinics), ("provider", choice.providers)):
        if names:
            _require_known(f"a {column} in these data", names, worklist.choices(clinic.care.source, column))
    urgencies = tuple(Urgency[word.upper()] for word in choice.urgencies)
    filters = worklist.Filters(urgencies=urgencies, providers=choice.providers, clinics=choice.clinics)
    rows = worklist.open_worklist(clinic, filters).rows
    if not choice.patients:
        return rows
    found = clinic.patients.rows_of(choice.patients)
    known = dict(zip(ids_of(clinic, found), found, strict=True))
    # An id would name a patient on standard error, so a wrong one is told by its place.
    if unknown := [str(at) for at, each in enumerate(choice.patients, 1) if each not in known]:
        raise Refused(
            f"No living patient in '{clinic.dataset.name}' has the id given in place {first_few(unknown)}. "
            "Correct it, or leave it out."
        )
    named = np.array([known[each] for each in dict.fromkeys(choice.patients)])
    return np.asarray(named[np.isin(named, rows)])


def _require_known(what: str, given: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [each for each in given if each not in known]:
        raise Refused(f"'{unknown[0]}' is not {what}. " + (f"Choose from: {first_few(known, 20)}." if known else ""))


def _is_due(clinic: Clinic, kind: LetterKind) -> BoolArray:
    care = clinic.care
    if kind is LetterKind.REFERRAL:
        return care.column(ActionKind.REFER.value)
    has_action = care.column("urgency") > Urgency.NONE
    return has_action | care.column("any_sign_of_ckd") if kind is LetterKind.PATIENT else has_action


def _settled(marks: Marks) -> Marks:
    """With only what is done, declined or snoozed passed over. A referral that has been made still needs its letter."""
    table = marks.table
    return replace(marks, passed_over=marks.rules_of(table[table["hides"] & ~table["state"].isin(AWAITED)]))


def _all_settled(marks: Marks, kind: LetterKind) -> IntArray:
    """The rows of those who have nothing left for this kind of letter to ask."""
    if kind is LetterKind.PATIENT:
        return marks.rows[:0]
    left = _settled(marks).waiting
    return np.asarray(marks.rows[~(left & _REFERS if kind is LetterKind.REFERRAL else left).any(axis=1)])


def _from_the_files(clinic: Clinic, rows: IntArray) -> dict[str, np.ndarray]:
    """What a letter needs and the state does not hold."""
    files = clinic.care.source.files
    if clinic.care.source.dated:
        return {"birth_date": given_births(files, rows).to_numpy()}
    if "drug_list" not in files.baseline_columns():
        return {}
    return {"drug_list": np.asarray(pq.read_table(files.baseline_path, columns=["drug_list"])["drug_list"].take(rows))}


def _courses(clinic: Clinic, patients: Findings) -> list[KidneyCourse] | None:
    if not clinic.care.source.dated:
        return None
    people, days = patients.facts.index.to_numpy(), day_numbers(patients.facts["index_date"])
    with clinic.care.source.open() as source:
        return kidney_courses(source, people, days, equations_of(clinic.care.region))


def _risks(clinic: Clinic, patients: Findings) -> list[list[LetterRisk]]:
    """Kidney failure by the model in service, whichever risk the page shows. Where it has none, the other outcomes."""
    serving, rows = open_clinic(clinic.actor, clinic.dataset), patients.facts.index.to_numpy()
    if serving.view:
        found = [[risk] for risk in _risks_by(serving, rows)]
    else:
        reasons = why_no_risk(patients, worklist.model_reasons(serving, rows))
        found = [[LetterRisk(KIDNEY_FAILURE, why_none=reason)] for reason in reasons]
    without = np.flatnonzero(np.array([not risks[0].text for risks in found]) & ~patients.holds("no_risk"))
    for view in views_of(serving) if len(without) else ():
        if view is not serving.view:
            for at, risk in zip(without, _risks_by(replace(serving, view=view), rows[without]), strict=True):
                found[at].append(risk)
    return found


def _risks_by(clinic: Clinic, rows: IntArray) -> list[LetterRisk]:
    view = clinic.view
    assert view
    return [
        LetterRisk(
            outcome=view.model.outcome,
            within=view.horizon.within,
            model="KFRE" if row.risk_text.endswith("KFRE") else view.model.label,
            text=row.risk_text.removesuffix(" by KFRE"),
            risk=row.risk,
            low=row.risk_low,
            high=row.risk_high,
            why_none="" if row.risk_text else row.not_scored_reason,
            ignores_death=view.model.is_equation or bool(np.isnan(row.risk)),
        )
        for row in worklist.describe_rows(clinic, rows, marks_of(clinic)).itertuples()
    ]
