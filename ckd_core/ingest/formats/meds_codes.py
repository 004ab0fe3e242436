"""What a MEDS code stands for. The standard fixes only birth and death; the rest follows its common ETLs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ckd_core.ingest.formats.omop_concepts import (
    BILLED,
    DRUG_SYSTEMS,
    SYSTEMS,
    OmopConcept,
    setting_of,
    shipped_concepts,
)
from ckd_core.ingest.values.codes import sets_of
from ckd_core.records.events import Kind, Setting, System
from ckd_core.terminology.labs import LOINC_OF_ITEM


class Meaning(NamedTuple):
    what: str
    """A kind of event, a patient's field, `pressure`, or `other` for what is of use only with a value."""
    system: str = ""
    code: str = ""
    name: str = ""
    unit: str = ""
    setting: str = ""
    edge: str = ""
    """`start` or `end`, where two rows make one stay or order; `dose` for a drug given once."""
    reason: str = ""
    """Why the rows are left out."""


_KINDS = {
    **dict.fromkeys(("DIAGNOSIS", "CONDITION", "DX"), Kind.DIAGNOSIS),
    **dict.fromkeys(("PROCEDURE", "HCPCS"), Kind.PROCEDURE),
    **dict.fromkeys(("MEDICATION", "DRUG"), Kind.MEDICATION),
    **dict.fromkeys(("LAB", "LABITEM", "MEASUREMENT", "VITAL", "ICU_CHART"), Kind.LAB),
}
_BY_FIRST_PART = {
    "MEDS_BIRTH": Meaning("birth_date"),
    "MEDS_DEATH": Meaning("death_date"),
    "HOSPITAL_ADMISSION": Meaning(Kind.ENCOUNTER, setting=Setting.INPATIENT, edge="start"),
    "HOSPITAL_DISCHARGE": Meaning(Kind.ENCOUNTER, setting=Setting.INPATIENT, edge="end"),
    "ED_REGISTRATION": Meaning(Kind.ENCOUNTER, setting=Setting.EMERGENCY, edge="start"),
    "ED_OUT": Meaning(Kind.ENCOUNTER, setting=Setting.EMERGENCY, edge="end"),
    "DRG": Meaning("", reason="A billing group"),
    **dict.fromkeys(("ENROLLMENT", "OBSERVATION_PERIOD"), Meaning(Kind.ENROLLMENT)),
    **dict.fromkeys(("BLOOD PRESSURE", "BLOOD PRESSURE SITTING"), Meaning("pressure")),
    **dict.fromkeys(
        ("ICU_ADMISSION", "ICU_DISCHARGE", "TRANSFER_TO"), Meaning("", reason="A move within the hospital")
    ),
    **dict.fromkeys(
        ("INFUSION", "INFUSION_START", "INFUSION_END", "SUBJECT_FLUID_OUTPUT", "SUBJECT_WEIGHT_AT_INFUSION"),
        Meaning("", reason="Part of an intensive care fluid chart"),
    ),
}
_OLDER_CODES = {"SNOMED/184099003": Meaning("birth_date"), "SNOMED/419620001": Meaning("death_date")}
_FIELDS = {
    "GENDER": "male",
    "SEX": "male",
    "RACE": "race",
    "PROVIDER": "provider",
    "CLINIC": "clinic",
    "REGION": "region",
}
PRESSURES = {"SYSTOLIC": ("8480-6", "Systolic blood pressure"), "DIASTOLIC": ("8462-4", "Diastolic blood pressure")}
_VISITS = ("VISIT", "ENCOUNTER", "CMS PLACE OF SERVICE", "PLACE OF SERVICE", "OMOP_VISIT_OCCURRENCE")
_PLACES = {
    **dict.fromkeys(("21", "51", "61"), Setting.INPATIENT),
    "23": Setting.EMERGENCY,
    "65": Setting.DIALYSIS,
    **dict.fromkeys(("02", "10", "11", "19", "22", "24"), Setting.OUTPATIENT),
}
"""By CMS's code for a place of service."""
_OMOP_UNITS = {"mL/min/(173.10*-2.m2)": "mL/min/1.73m2", "10*-3.eq/L": "mEq/L", "[lb_us]": "lb"}
_NOT_GIVEN = re.compile(r"\b(not|hold|held|stopped|removed(?! existing))\b", re.IGNORECASE)
_MIMIC_ITEM = re.compile(r"5\d{4}|22\d{4}")


Metadata = Mapping[str, tuple[str, Sequence[str]]]
"""Each code's description and parents."""


def meaning_of(code: str, metadata: Metadata) -> Meaning:
    """OMOP_MEDS writes a span as two rows, whose codes end in `//start` and `//end`, and describes their stem."""
    stem, _, edge = code.rpartition("//")
    if edge not in ("start", "end"):
        return _meaning_of(code, *metadata.get(code, ("", ())))
    vocabulary, _, own = stem.partition("//")
    keys = (f"{stem}//start", stem, *(f"{drugs}//{own}" for drugs in ("RxNorm", "RxNorm Extension")))
    description, parents = next(
        filter(None, map(metadata.get, keys if _is_of_drugs(vocabulary) else keys[:2])), ("", ())
    )
    if _is_of_drugs(vocabulary):
        # Whatever the vocabulary, a drug's code is its concept id.
        shipped = _shipped(own)
        name = description or (shipped.name if shipped.vocabulary == "RxNorm" else "")
        meaning = Meaning(Kind.MEDICATION, System.LOCAL, own, name)
    else:
        meaning = _meaning_of(stem, description, parents)
    reason = "" if edge == "start" or meaning.what == Kind.ENCOUNTER else "Marks the end of a condition or a period"
    if reason and meaning.what == Kind.MEDICATION:
        reason = "Marks the end of a drug order"
    return meaning._replace(edge=edge, reason=meaning.reason or reason)


def unit_of(written: str) -> str | None:
    """The ETLs from OMOP may give a unit's concept id, or its code after `UCUM/`."""
    own = re.sub(r"^UCUM//?|\.0$", "", written)
    if own.isascii() and own.isdigit():
        return None if own == "0" else _shipped(own).code or f"concept {own}"
    return _OMOP_UNITS.get(own, own)


def _is_of_drugs(vocabulary: str) -> bool:
    return vocabulary.startswith(("RxNorm", "NDC", "OMOP_drug"))


def _shipped(own: str) -> OmopConcept:
    return shipped_concepts().get(int(own) if re.fullmatch("[0-9]{1,10}", own) else 0, OmopConcept(0, "", "", ""))


def _meaning_of(code: str, description: str, parents: Sequence[str]) -> Meaning:
    parts = [part.strip() for part in (code.split("//") if "//" in code else _split_once(code))]
    first, rest = parts[0].upper().removeprefix("MIMIC_IV_"), ["" if part == "UNK" else part for part in parts[1:]]
    second = "".join(rest[:1])
    if known := _OLDER_CODES.get(code) or _BY_FIRST_PART.get(first):
        if known.what == "pressure" and second in PRESSURES:
            return Meaning(Kind.LAB, System.LOINC, *PRESSURES[second], "mmHg")
        return known
    if first in _FIELDS:
        race = _shipped(second) if first == "RACE" else None
        return Meaning(_FIELDS[first], code=second, name=description or (race.name if race else ""))
    if first in _VISITS:
        named = (setting_of(each) for each in (" ".join(rest), _shipped(second).name, description))
        place = _PLACES.get(second) if "PLACE" in first else None
        return Meaning(Kind.ENCOUNTER, setting=place or next(filter(None, named), ""))
    if first == "LAB" and second in ("SPECIMEN_COLLECTED", "SPECIMEN_DRAWN"):
        return Meaning("", reason="Marks the taking of a specimen, whose result has its own row")
    if first == "LAB" and second == "RESULT" and rest[1:]:
        rest = rest[1:]
    if first == "SNOMED" and not sets_of(Kind.DIAGNOSIS, System.SNOMED, second):
        # It may be a finer concept than the code sets list or, in an era, a concept id.
        shipped = _shipped(second)
        others = [*map(_split_parent, parents), [shipped.vocabulary, shipped.code]]
        for other in filter(None, (_coded(each, None, description) for each in others)):
            if sets_of(other.what, other.system, other.code):
                return other
    kind = _KINDS.get(first)
    if kind and rest and (own := _coded(_with_vocabulary(rest), kind, description)):
        return own
    # MIMIC's HCPCS rows have a description in place of the code.
    in_words = first == "HCPCS" and not re.fullmatch(r"\w\d{3}\w", "".join(rest))
    if not in_words and (own := _coded([first, *rest], None, description)):
        return own
    inherited = next(filter(None, (_coded(_split_parent(parent), kind, description) for parent in parents)), None)
    if kind and rest:
        return _local(kind, rest, description, inherited)
    unit = re.search(r"\((lbs?|kg|kg/m2)\)$", code, re.IGNORECASE)
    local = Meaning("other", System.LOCAL, code, description or parts[0], unit[1] if unit else "".join(rest[-1:]))
    return inherited._replace(unit=local.unit) if inherited else local


def _split_parent(code: str) -> list[str]:
    return re.split("//?", code, maxsplit=1)


def _split_once(code: str) -> list[str]:
    """`LOINC/2160-0` has two parts, and `BMI (kg/m2)` one."""
    return code.split("/", 1) if re.match(r"[\w ]+/", code) else [code]


def _with_vocabulary(parts: list[str]) -> list[str]:
    """Both `ICD//9//5853` and `ICD9CM/585.3` become a vocabulary and a code."""
    if parts[0].upper() == "ICD" and len(parts) > 2:
        return [f"ICD{parts[1]}", *parts[2:]]
    return [*_split_once(parts[0]), *parts[1:]]


def _coded(parts: list[str], kind: Kind | None, name: str) -> Meaning | None:
    vocabulary = re.sub(r"[\W_]", "", parts[0]).upper()
    system = System.ICD9 if vocabulary == "ICD9" else SYSTEMS.get(vocabulary)
    if not system or len(parts) < 2 or not parts[1]:
        return None
    code, unit = parts[1], "".join(parts[2:3])
    if system is System.SNOMED and not kind:
        kind = Kind.PROCEDURE if sets_of(Kind.PROCEDURE, system, code) else Kind.DIAGNOSIS
    kind = kind or BILLED.get(system) or (Kind.MEDICATION if system in DRUG_SYSTEMS else Kind.LAB)
    return Meaning(kind, system, code, name, unit)


def _local(kind: Kind, parts: list[str], description: str, inherited: Meaning | None) -> Meaning:
    """A code of the source's own, as in `LAB//50912//mg/dL` or `MEDICATION//START//Lisinopril`."""
    edge = {"START": "start", "STOP": "end", "END": "end"}.get(parts[0], "") if len(parts) > 1 else ""
    item, *details = parts[1:] if edge else parts
    detail = details[0] if details else ""
    if kind is Kind.MEDICATION:
        reason = "Marks the end of a drug order" if edge == "end" else ""
        reason = "Records no dose given" if _NOT_GIVEN.search(detail) else reason
        named = inherited or Meaning(kind)
        # A description may be a sentence around the drug's name, and another for its end.
        name = item if item.lower() in description.lower() and not item.isdigit() else description
        return named._replace(name=name or description or item, edge=edge or ("dose" if detail else ""), reason=reason)
    if edge == "end":
        return Meaning("", reason="Marks the end of a procedure")
    if kind is Kind.LAB and (loinc := LOINC_OF_ITEM.get(item)):
        # MIMIC's protein/creatinine "Ratio" is in mg/mg.
        return Meaning(kind, System.LOINC, loinc, description, "g/g" if detail == "Ratio" else detail)
    if inherited:
        return inherited._replace(unit=detail)
    if description and _MIMIC_ITEM.fullmatch(item):
        # MIMIC's "Creatinine" may be of urine or of ascites.
        description = f"{description} (item {item})"
    bare = kind is Kind.DIAGNOSIS or (kind is Kind.LAB and "-" in item)
    return Meaning(kind, "" if bare else System.LOCAL, item, description, detail)
