"""What an OMOP row is about, from its source value, its source concept and its standard concept."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ckd_core.ingest.finishing.terms import Term, drug_code
from ckd_core.ingest.values.codes import sets_of, telling
from ckd_core.ingest.values.settings import DIALYSIS
from ckd_core.records.events import Kind, Setting, System
from ckd_core.terminology.codes import normalise
from ckd_core.terminology.labs import lab_of
from ckd_core.terminology.tables import CPT_SHAPE, LOINC_SHAPE, SHAPES, SNOMED_SHAPE, code_table, data_rows

SYSTEMS = {
    "ICD9CM": System.ICD9,
    "ICD9PROC": System.ICD9PROC,
    "ICD10PCS": System.ICD10PCS,
    **dict.fromkeys(("ICD10CM", "ICD10", "ICD10GM", "CIM10"), System.ICD10),
    **dict.fromkeys(("CPT4", "CPT", "HCPCS"), System.CPT),
    **{system.value: system for system in (System.SNOMED, System.LOINC, System.RXNORM, System.NDC, System.ATC)},
}
"""By the name of OMOP's vocabulary, in upper case."""
BILLED = {
    **dict.fromkeys((System.ICD9, System.ICD10), Kind.DIAGNOSIS),
    **dict.fromkeys((System.ICD9PROC, System.ICD10PCS, System.CPT), Kind.PROCEDURE),
}
"""OMOP files these codes by their meaning: Z99.2, dependence on dialysis, lies among the observations."""
DRUG_SYSTEMS = (System.NDC, System.RXNORM, System.ATC)

_FIRST_LOCAL_ID = 2_000_000_000
_ICD9_IDS = range(44_819_000, 44_840_000)
_DIAGNOSIS = re.compile(r"(E\d{3}|[\dA-Z]\d[\dA-Z])(\.?[\dA-Z]{1,4})?")
_DOTTED_DIAGNOSIS = re.compile(r"\w{3,4}\.\w+")
_PROCEDURES = {
    System.ICD9PROC: re.compile(r"\d\d\.?\d\d?"),
    System.CPT: CPT_SHAPE,
    System.ICD10PCS: re.compile(r"[\dBCDFGHX][\dA-HJ-NP-Z]{6}(?<!\d{7})"),
}
_SETTINGS = {
    Setting.INPATIENT: r"\b(inpatient|admitted|(intensive|critical) care)\b|^(er)?ip$",
    Setting.EMERGENCY: r"\bemergency\b|^e[rd]$",
    Setting.DIALYSIS: f"{DIALYSIS}|renal disease treatment facility",
    Setting.NEPHROLOGY: "nephrolog",
    Setting.OUTPATIENT: r"\b(outpatient|office|ambulatory|clinic|telehealth)\b|^op$",
}


class OmopConcept(NamedTuple):
    """Id 0 is no concept. The texts are empty where no table lists the id."""

    id: int
    vocabulary: str
    code: str
    name: str

    @property
    def system(self) -> System | None:
        return SYSTEMS.get(self.vocabulary.upper()) if self.code else None

    @property
    def is_foreign(self) -> bool:
        """Whether its code is of a vocabulary that is not known here, whatever that code looks like."""
        return self.id >= _FIRST_LOCAL_ID or bool(self.code and not self.system)


@cache
def shipped_concepts() -> Mapping[int, OmopConcept]:
    """By id. A few SNOMED CT concepts that no code set lists are given as the ICD code of the same meaning."""
    rows = data_rows("omop_concepts")
    concepts = (OmopConcept(int(row["concept_id"]), row["vocabulary"], row["code"], row["name"]) for row in rows)
    return {concept.id: concept for concept in concepts}


def terms_of(
    home: Kind | None,
    written: str,
    source: OmopConcept,
    standard: OmopConcept,
    has_number: bool,
    kin: Sequence[OmopConcept],
) -> list[Term]:
    """A row's own term, and any of its standard concept's `kin` that bring it into further code sets."""
    term = _term_of(home, written, source, standard, has_number)
    if term and term.kind == Kind.MEDICATION:
        return [term._replace(name=_with_ingredients(term.name, kin))]
    if term and term.kind == Kind.LAB and not lab_of(term.system, term.code, term.name):
        # A finer test is another test, so only the concept's own shipped reading serves.
        own = (each for each in kin if each.id == standard.id and each.system is System.LOINC)
        term = next((Term(Kind.LAB, System.LOINC, each.code, each.name) for each in own), term)
    # A billed code says just what was recorded, and its mapping to a standard concept may say more.
    if term and (term.kind == Kind.LAB or term.system in BILLED or not term.system):
        return [term]
    kind = Kind.PROCEDURE if home is Kind.PROCEDURE else Kind.DIAGNOSIS
    coded = {(str(each.system), each.code): each.name for each in kin if each.system}
    main = [(term.system, term.code)] if term and term.kind == kind else []
    return [*filter(None, [term]), *(Term(kind, *code, coded[code]) for code in telling(kind, main, coded))]


def _with_ingredients(name: str, kin: Sequence[OmopConcept]) -> str:
    """The product's name stays, since it tells a gel from a tablet. ATC's classes, above all of them, do not."""
    names = sorted({each.name for each in kin if each.vocabulary.startswith("RxNorm")})
    for ingredient in sorted(names, key=len):
        fuller = f"{name} / {ingredient}" if name else ingredient
        if sets_of(Kind.MEDICATION, "", "", fuller) - sets_of(Kind.MEDICATION, "", "", name):
            name = fuller
    return name


def _term_of(
    home: Kind | None, written: str, source: OmopConcept, standard: OmopConcept, has_number: bool
) -> Term | None:
    """`home` is the kind that the row's table holds. An observation has none, and may be of no use."""
    shaped = "" if source.is_foreign else written.upper()
    if home is Kind.MEDICATION:
        return _drug(written, shaped, source, standard)
    is_result = has_number or (home in (Kind.LAB, None) and standard.system is System.LOINC)
    if not is_result and (billed := _billed(home, shaped, source, standard)):
        return billed
    name = standard.name or source.name
    known = [(concept.system, concept.code) for concept in (standard, source) if concept.system]
    known += [(System.LOINC, shaped)] if LOINC_SHAPE.fullmatch(shaped) else []
    known += [(System.SNOMED, shaped)] if SNOMED_SHAPE.fullmatch(shaped) else []
    if known:
        system, code = min(known, key=lambda each: each[0] is not System.LOINC)
    else:
        system, code = System.LOCAL, str(standard.id or source.id or written)
        if standard.id and not standard.name and (name or written):
            # The source's "Creatinine" under a concept that is not listed may well be of urine.
            name = f"{name or written} (concept {standard.id})"
    if home:
        return Term(home, system, code, name or (written if system is System.LOCAL else ""))
    if lab_of(system, code, name):
        return Term(Kind.LAB, system, code, name)
    listed = system is System.SNOMED and sets_of(Kind.DIAGNOSIS, system, code)
    return Term(Kind.DIAGNOSIS, system, code, name) if listed else None


def _billed(home: Kind | None, written: str, source: OmopConcept, standard: OmopConcept) -> Term | None:
    """The code that was billed comes before the standard one, since the code sets list only some SNOMED descendants."""
    if source.system in BILLED:
        return Term(BILLED[source.system], source.system, source.code, source.name)
    # Bare digits, or a test's L100, that the ETL found in no vocabulary are as likely to be the hospital's own codes.
    doubtful = not source.id and (written.isdigit() or (home is Kind.LAB and "." not in written))
    if not (doubtful and (standard.system or home in (None, Kind.LAB))) and (term := _by_shape(home, written, source)):
        listed = term.kind == Kind.PROCEDURE or _is_listed(term.code) or "." in written
        if listed or (home is Kind.DIAGNOSIS and not standard.system):
            return term
    if standard.system in BILLED:
        return Term(BILLED[standard.system], standard.system, standard.code, standard.name)
    return None


def _by_shape(home: Kind | None, written: str, source: OmopConcept) -> Term | None:
    code, icd9 = normalise(written), source.id in _ICD9_IDS
    if home is not Kind.DIAGNOSIS and not icd9 and not _DOTTED_DIAGNOSIS.fullmatch(written):
        system = next((system for system, shape in _PROCEDURES.items() if shape.fullmatch(written)), None)
        # Among the observations, R7989 is a finding rather than a supply.
        if system and (home is Kind.PROCEDURE or written[0].isdigit() or not _is_listed(code)):
            return Term(Kind.PROCEDURE, system, written, "")
    if _DIAGNOSIS.fullmatch(written) and any(shape.fullmatch(code) for shape in SHAPES.values()):
        # V42.0 is a code of both versions. The concept tells them apart even where dates have been shifted.
        return Term(Kind.DIAGNOSIS, System.ICD9 if icd9 else "", code, "")
    return None


def _is_listed(code: str) -> bool:
    return any(code_table(system).under(code) for system in SHAPES)


def _drug(written: str, shaped: str, source: OmopConcept, standard: OmopConcept) -> Term:
    by_shape = drug_code(None, shaped)
    is_code = by_shape[0] != System.UNKNOWN or written.isdigit()
    name = standard.name or source.name or ("" if is_code else written)
    if source.system in DRUG_SYSTEMS:
        return Term(Kind.MEDICATION, source.system, source.code, name)
    if by_shape[0] != System.UNKNOWN:
        return Term(Kind.MEDICATION, *by_shape, name)
    if standard.system in DRUG_SYSTEMS:
        return Term(Kind.MEDICATION, standard.system, standard.code, name)
    if shaped.isdigit():
        return Term(Kind.MEDICATION, "", shaped, name)
    return Term(Kind.MEDICATION, System.LOCAL, str(standard.id or source.id or ""), name)


def setting_of(name: str) -> Setting | None:
    """From the name or code of a visit's concept."""
    return next((setting for setting, words in _SETTINGS.items() if re.search(words, name.lower())), None)


def result_fields(number: str, text: str, bound: str = "NULL") -> dict[str, str]:
    """A lab's staged result, from SQL for its number, its text (which may be `>60`) and any stated bound."""
    stated = rf"try_cast(regexp_extract({text}, '^(?:[<>]=?|[≤≥])? *(\d*\.?\d+)$', 1) AS DOUBLE)"
    sign = f"CASE WHEN {text}[1] IN ('<', '≤') THEN -1 WHEN {text}[1] IN ('>', '≥') THEN 1 END"
    return {
        "value": f"coalesce({number}, {stated})",
        "bound": f"coalesce({bound}, {sign})",
        # A dipstick's 1+ may come with the number 1, which alone would be ambiguous.
        "typed": f"if({number} IS NULL OR try_cast({text} AS DOUBLE) IS NULL, {text}, NULL)",
    }
