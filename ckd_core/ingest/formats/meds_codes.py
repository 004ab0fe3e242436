"""What a MEDS code stands for. The standard fixes only birth and death; the rest follows its common ETLs."""

import re
from typing import NamedTuple

from ckd_core.ingest.formats.omop_concepts import BILLED, DRUG_SYSTEMS, SYSTEMS, setting_of
from ckd_core.records.events import Kind, Setting, System
from ckd_core.terminology.code_sets import CODE_SETS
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
    **dict.fromkeys(("LAB", "LABITEM", "MEASUREMENT", "VITAL"), Kind.LAB),
}
_BY_FIRST_PART = {
    "MEDS_BIRTH": Meaning("birth_date"),
    "MEDS_DEATH": Meaning("death_date"),
    "HOSPITAL_ADMISSION": Meaning(Kind.ENCOUNTER, setting=Setting.INPATIENT, edge="start"),
    "HOSPITAL_DISCHARGE": Meaning(Kind.ENCOUNTER, setting=Setting.INPATIENT, edge="end"),
    "ED_REGISTRATION": Meaning(Kind.ENCOUNTER, setting=Setting.EMERGENCY, edge="start"),
    "ED_OUT": Meaning(Kind.ENCOUNTER, setting=Setting.EMERGENCY, edge="end"),
    **dict.fromkeys(("ENROLLMENT", "OBSERVATION_PERIOD"), Meaning(Kind.ENROLLMENT)),
    **dict.fromkeys(("BLOOD PRESSURE", "BLOOD PRESSURE SITTING"), Meaning("pressure")),
    **dict.fromkeys(
        ("ICU_ADMISSION", "ICU_DISCHARGE", "TRANSFER_TO"), Meaning("", reason="A move within the hospital")
    ),
    **dict.fromkeys(
        ("INFUSION_START", "INFUSION_END", "SUBJECT_FLUID_OUTPUT", "SUBJECT_WEIGHT_AT_INFUSION"),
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
_NOT_GIVEN = re.compile(r"\b(not|hold|held|stopped|removed(?! existing))\b", re.IGNORECASE)
_MIMIC_ITEM = re.compile(r"5\d{4}|22\d{4}")


def meaning_of(code: str, description: str, parents: list[str]) -> Meaning:
    """`description` and `parents` are from the code metadata, if there is any."""
    parts = [part.strip() for part in (code.split("//") if "//" in code else _split_once(code))]
    first, rest = parts[0].upper().removeprefix("MIMIC_IV_"), ["" if part == "UNK" else part for part in parts[1:]]
    if known := _OLDER_CODES.get(code) or _BY_FIRST_PART.get(first):
        return known
    if first in _FIELDS:
        return Meaning(_FIELDS[first], code="".join(rest[:1]), name=description)
    if first in ("VISIT", "ENCOUNTER", "CMS PLACE OF SERVICE"):
        return Meaning(Kind.ENCOUNTER, setting=setting_of(" ".join(rest)) or setting_of(description) or "")
    kind = _KINDS.get(first)
    if kind and rest and (own := _coded(_with_vocabulary(rest), kind, description)):
        return own
    # MIMIC's HCPCS rows have a description in place of the code.
    in_words = first == "HCPCS" and not re.fullmatch(r"\w\d{3}\w", "".join(rest))
    if not in_words and (own := _coded([first, *rest], None, description)):
        return own
    inherited = next(filter(None, (_coded(parent.split("/", 1), kind, description) for parent in parents)), None)
    if kind and rest:
        return _local(kind, rest, description, inherited)
    unit = re.search(r"\((lbs?|kg|kg/m2)\)$", code, re.IGNORECASE)
    local = Meaning("other", System.LOCAL, code, description or parts[0], unit[1] if unit else "".join(rest[-1:]))
    return inherited._replace(unit=local.unit) if inherited else local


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
        done = any(each.contains(Kind.PROCEDURE, system, code) for each in CODE_SETS.values())
        kind = Kind.PROCEDURE if done else Kind.DIAGNOSIS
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
        return named._replace(name=description or item, edge=edge or ("dose" if detail else ""), reason=reason)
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
