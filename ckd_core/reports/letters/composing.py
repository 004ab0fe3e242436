"""One letter: who it is about, any warning, and the site's own words around what the record shows."""

from dataclasses import dataclass
from datetime import date

from ckd_core.care.values import day_text
from ckd_core.reports.letters.for_clinicians import clinicians_warning, gp_parts, referral_parts
from ckd_core.reports.letters.for_patients import patient_parts, patients_warning
from ckd_core.reports.letters.layout import Letter, LetterStyle, Passage
from ckd_core.reports.letters.subjects import LetterSubject
from ckd_core.reports.letters.wording import Letterhead, LetterKind, LetterWording, fill

SYNTHETIC_PATIENT = "Synthetic data: this is not a real patient."
_PAST_PATIENT = "From a table of past patients, as they were when follow-up began. It does not say how they are now."
_BODIES = {
    LetterKind.REFERRAL: (clinicians_warning, referral_parts),
    LetterKind.GP: (clinicians_warning, gp_parts),
    LetterKind.PATIENT: (patients_warning, patient_parts),
}
_BLANKS = {
    "name": "[Name]",
    "patient_id": "[Id]",
    "date_of_birth": "[Date of birth]",
    "age": "[Age]",
    "doctor": "[Doctor]",
    "practice": "[Practice]",
    "date": "[Date]",
}
"""What stands for a value that the data lack, for the sender to fill in."""


@dataclass(frozen=True)
class Stationery:
    """What the letters of one file share."""

    kind: LetterKind
    wording: LetterWording
    letterhead: Letterhead
    day: date
    synthetic: bool


def compose(patient: LetterSubject, stationery: Stationery) -> Letter:
    kind, wording, (warning, body) = stationery.kind, stationery.wording, _BODIES[stationery.kind]
    known = _values(patient, stationery.day)
    values = _BLANKS | ({"doctor": "colleague"} if kind is LetterKind.GP else {}) | known
    labels = [SYNTHETIC_PATIENT] if stationery.synthetic else []
    labels += [] if patient.on else [_PAST_PATIENT]
    through = f". From the records as of {day_text(patient.on)}" if patient.on else ""
    parts = [
        *(Passage(style=LetterStyle.WARNING, lead=label) for label in labels),
        Passage(" ".join(fill(wording.title, values).split()), LetterStyle.TITLE),
        Passage(f"{values['date']}{through}.", LetterStyle.SMALL),
        _identity(patient, known, kind),
        *warning(patient),
        _own_words(wording.opening, values),
        *body(patient),
        _own_words(wording.closing, values),
    ]
    footer = " · ".join(filter(None, [known.get("name"), f"Id {values['patient_id']}", known.get("date_of_birth")]))
    if stationery.synthetic:
        footer += " · Synthetic data"
    return Letter(fill(stationery.letterhead.text, values), parts, footer)


def sample_letter(stationery: Stationery) -> Letter:
    """The site's own words, about nobody."""
    wording = stationery.wording
    parts = [
        Passage(fill(wording.title, _BLANKS), LetterStyle.TITLE),
        _own_words(wording.opening, _BLANKS),
        Passage("[The patient's results, risk and next steps go here.]", LetterStyle.HEADING),
        _own_words(wording.closing, _BLANKS),
    ]
    return Letter(fill(stationery.letterhead.text, _BLANKS), parts, "A sample")


def _values(patient: LetterSubject, day: date) -> dict[str, str]:
    """Only those that are known. A row's number is no id."""
    values = {
        "name": patient.text("name"),
        "patient_id": patient.text("patient_id") if patient.facts["real_id"] else "",
        "date_of_birth": day_text(patient.born) if patient.born else "",
        "age": patient.text("age").partition(".")[0],
        "doctor": patient.text("provider"),
        "practice": patient.text("clinic"),
        "date": day_text(day),
    }
    return {name: value for name, value in values.items() if value}


def _identity(patient: LetterSubject, known: dict[str, str], kind: LetterKind) -> Passage:
    values = _BLANKS | known
    row = "" if "patient_id" in known else f" (row {patient.text('patient_id').removeprefix('(row ').rstrip(')')})"
    born = f"Born {known['date_of_birth']}" if "date_of_birth" in known else "Date of birth not in these data"
    if kind is LetterKind.PATIENT:
        first = [f"Id {values['patient_id']}{row}", born if patient.born else ""]
        return Passage(" · ".join(filter(None, first)), lead=f"{values['name']} ·")
    age = f"{known['age']} years" if "age" in known else ""
    sex = {1: "Male", 0: "Female"}.get(patient.facts.get("male", -1), "")
    cared_for = [f"{role.capitalize()}: {known[role]}" for role in ("doctor", "practice") if role in known]
    lines = ([f"Id {values['patient_id']}{row}", born, age, sex], [*cared_for, *patient.statuses])
    return Passage("\n".join(" · ".join(filter(None, line)) for line in lines if line), lead=f"{values['name']} ·")


def _own_words(text: str, values: dict[str, str]) -> Passage:
    """As one paragraph, with its lines as typed, so that a signature is never alone on a page."""
    return Passage("\n".join(fill(text, values).strip().splitlines()))
