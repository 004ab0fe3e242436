"""What a resource records: the most useful of its codings and, for an observation, the result."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ckd_core.ingest.formats.fhir.elements import at, codes, every, number, text
from ckd_core.ingest.values import numbers
from ckd_core.ingest.values.codes import named_system, telling
from ckd_core.records.events import Kind, System
from ckd_core.terminology.labs import LOINC_OF_ITEM, lab_of

MIMIC = "http://mimic.mit.edu/fhir/mimic/"

# Best first: an ICD code has a description and a chapter, and an ATC code gives a drug's class.
DIAGNOSES = (System.ICD10, System.ICD9, System.SNOMED)
PROCEDURES = (System.CPT, System.ICD10PCS, System.ICD10, System.ICD9PROC, System.ICD9, System.SNOMED)
_DRUGS = (System.ATC, System.RXNORM, System.NDC, System.SNOMED)
_OIDS = {
    "1": System.LOINC,
    "2": System.ICD9,
    "3": System.ICD10,
    "4": System.ICD10PCS,
    "12": System.CPT,
    "69": System.NDC,
    "73": System.ATC,
    "88": System.RXNORM,
    "90": System.ICD10,
    "96": System.SNOMED,
    "103": System.ICD9,
    "104": System.ICD9PROC,
    "285": System.CPT,
}
_BOUNDS = {"<": -1, "<=": -1, ">": 1, ">=": 1}
_ABNORMAL = {"N": False} | dict.fromkeys(("A", "AA", "H", "HH", "HU", "L", "LL", "LU"), True)


class Item(NamedTuple):
    system: str | None = None
    code: str | None = None
    name: str | None = None
    value: float | None = None
    bound: int = 0
    typed: str | None = None
    unit: str | None = None
    abnormal: bool | None = None


@lru_cache(maxsize=1024)
def system_of(uri: str | None) -> System | None:
    if not uri:
        return None
    if uri.startswith("urn:oid:"):
        return _OIDS.get(uri.removeprefix("urn:oid:2.16.840.1.113883.6."), System.LOCAL)
    return named_system(uri.rpartition("/")[2]) or named_system(uri) or System.LOCAL


def best_codings(concept: Any, order: Sequence[System]) -> list[Item]:
    """All those of the best system, since one diagnosis may take two ICD codes."""
    name = concept_name(concept)
    items = [
        Item(system_of(text(coding, "system")), code, text(coding, "display") or name)
        for coding in every(concept, "coding")
        if (code := text(coding, "code"))
    ]
    for system in (*order, None):
        if found := [item for item in items if item.system == system]:
            return found
    return items[:1] or ([Item(name=name)] if name else [])


def telling_codings(concept: Any, kind: Kind) -> list[Item]:
    """The best codings of a diagnosis or a procedure, and any other that is in a code set which those are not."""
    order = DIAGNOSES if kind is Kind.DIAGNOSIS else PROCEDURES
    found = best_codings(concept, order)
    if len(every(concept, "coding")) <= len(found):
        return found
    every_item = (item for system in order for item in best_codings(concept, (system,)) if item.system == system)
    others = {(str(item.system), str(item.code)): item for item in every_item if item not in found}
    return found + [others[code] for code in telling(kind, [(str(i.system), str(i.code)) for i in found], others)]


def concept_name(concept: Any) -> str | None:
    displays = (text(coding, "display") for coding in every(concept, "coding"))
    return text(concept, "text") or next(filter(None, displays), None)


def drug(concept: Any) -> list[Item]:
    if text(concept, "coding", "system") == f"{MIMIC}CodeSystem/mimic-medication-name":
        return [Item(name=text(concept, "coding", "code"))]
    return best_codings(concept, _DRUGS)[:1]


def medication(resource: Any) -> list[Item]:
    """A Medication's code, with its ingredients for a name if it has no other."""
    (item,) = drug(at(resource, "code")) or [Item()]
    names = [
        concept_name(at(each, "itemCodeableConcept")) or text(each, "itemReference", "display")
        for each in every(resource, "ingredient")
    ]
    names += [
        text(each, "value")
        for each in every(resource, "identifier")
        if text(each, "system") == f"{MIMIC}CodeSystem/mimic-medication-name"
    ]
    item = item._replace(name=item.name or " / ".join(filter(None, names)) or None)
    return [item] if item.code or item.name else []


def results(observation: Any) -> list[Item]:
    """Its own result, and those of its components."""
    found = []
    for part in (observation, *every(observation, "component")):
        if result := _result(part):
            test = _test(at(part, "code"))
            found.append(result._replace(system=test.system, code=test.code, name=test.name))
    return found


def _test(concept: Any) -> Item:
    first, *others = best_codings(concept, (System.LOINC,)) or [Item()]
    if first.system == System.LOCAL and (text(concept, "coding", "system") or "").startswith(MIMIC):
        if loinc := LOINC_OF_ITEM.get(first.code or ""):
            return Item(System.LOINC, loinc, first.name)
        # By its name alone, urine creatinine would be taken for serum creatinine.
        return first._replace(name=f"{first.name or 'Test'} (item {first.code})")
    if others and first.system == System.LOINC:
        return next((item for item in (first, *others) if lab_of(System.LOINC, item.code or "")), first)
    if first.system != System.LOINC:
        coded = best_codings(concept, (System.SNOMED,))
        return next((item for item in coded if lab_of(System.SNOMED, item.code or "")), first)
    return first


def _result(part: Any) -> Item | None:
    flags = (_ABNORMAL.get(code) for concept in every(part, "interpretation") for code in codes(concept))
    abnormal = next((flag for flag in flags if flag is not None), None)
    quantity = at(part, "valueQuantity")
    in_ucum = text(quantity, "system") == "http://unitsofmeasure.org"
    unit = (text(quantity, "code") if in_ucum else None) or text(quantity, "unit") or text(quantity, "code")
    if (value := number(quantity, "value")) is not None:
        comparator = text(quantity, "comparator") or ""
        typed = f"{comparator}{text(quantity, 'value')}" if comparator else None
        return Item(value=value, bound=_BOUNDS.get(comparator, 0), typed=typed, unit=unit, abnormal=abnormal)
    if (value := number(part, "valueInteger")) is not None:
        return Item(value=value, abnormal=abnormal)
    if not (typed := text(part, "valueString") or text(quantity, "value") or _in_words(part)):
        return None
    cell = numbers.parse(typed)
    if not cell or (len(set(cell.values.values())) > 1 and "," in typed):
        return Item(typed=typed, abnormal=abnormal)
    return Item(value=cell.value("."), bound=cell.bound, typed=typed, unit=cell.unit or unit, abnormal=abnormal)


def _in_words(part: Any) -> str | None:
    if concept := at(part, "valueCodeableConcept"):
        return concept_name(concept) or "A coded result"
    if (yes := at(part, "valueBoolean")) is not None:
        return "Yes" if yes is True else "No"
    others = ("Range", "Ratio", "SampledData", "Time", "DateTime", "Period")
    return next((f"Given as a {kind}" for kind in others if at(part, f"value{kind}")), None)
