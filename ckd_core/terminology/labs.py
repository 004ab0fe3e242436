"""The tests, vital signs and smoking status that are recognised, by LOINC or SNOMED CT code or by name.

MIMIC-IV's go by item id, since its names are ambiguous: its creatinine may be of urine or of ascites.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ckd_core.records.events import System
from ckd_core.terminology.tables import data_file

NEVER, FORMER, CURRENT = range(3)
SMOKING_WORDS = ("never", "former", "current")

_SMOKER = r"((cigarette|tobacco|pipe|cigar) )?(smoker|smoking|smoked?)( (of )?(tobacco|cigarettes))?"
_PATTERNS = (
    rf"never( ?{_SMOKER})?|(non|not a) ?{_SMOKER}|has never smoked|266919005",
    rf"(ex|former|past|previous|prior|quit|stopped|gave up)(ly)?( (light|moderate|heavy))?( ?{_SMOKER})?|8517006",
    rf"(current(ly)?|active|daily)( ?{_SMOKER})?"
    rf"|(current )?((every ?day|some ?days?|occasional|light|moderate|(very )?heavy) )?{_SMOKER}"
    r"|smokes( tobacco)?( daily)?|77176002|449868002|4280[467]100012410[356]",
)


@dataclass(frozen=True)
class Lab:
    """A test. Both ranges are in `unit`, and include their ends."""

    name: str
    label: str
    unit: str
    normal: tuple[float, float]
    plausible: tuple[float, float]
    worse: str
    """Which of a day's results is kept: the `higher`, the `lower` or `either` extreme; '' for their mean."""


_UNIT = re.compile(
    r"\b(ml ?/ ?min|(mg|g|[uµμm]mol|meq) ?/ ?(dl|l|g|mg|mmol|mol)|kg ?/ ?m[2²]|mm ?hg|kg|lbs?)\b"
    r"|/? ?1[.,]73 ?(m\*?[2²]|sq ?m|square met(re|er)s?)?|per(?= 1[.,]73)|(mass|moles)/volume|serum ?/ ?plasma"
)
# Words that do not change which test is meant. Any other word does: "creatinine clearance", "ionised calcium".
_FILLER = re.compile(
    r"serum|plasma|whole|venous|level|result|test|random|spot|fasting|estimated|predicted|calculated|direct"
    r"|mass|presence|in|or|by|to|ckd|epi|mdrd|abbreviated|if|using|based|and|2009|2021|lvl|estimation|enzymatic"
)
_OF_URINE = {"urine", "urinalysis", "ua", "dipstick", "dip", "strip"}

GRADED = ("dipstick", "urine_blood", "smoking")
"""The tests whose result is a grade, and has no unit."""
URINE_TESTS = ("acr_mg_g", "pcr_mg_g", "dipstick", "urine_blood")
OF_NO_SPECIMEN = ("egfr", "systolic_bp", "diastolic_bp", "bmi", "weight_kg", "smoking")
_URINE = re.compile(r"\burin")
_OTHER_FLUID = re.compile(
    r"\b(csf|cerebrospinal|ascit\w+|peritoneal|pleural|pericardial|synovial|drain|dialysate|stool|saliva|sweat|fluid)\b"
)


def _words(name: str) -> frozenset[str]:
    words = re.findall(r"[^\W_]+", re.sub("[/:]", " ratio ", _UNIT.sub(" ", name.lower())))
    kept = frozenset(word for word in words if not _FILLER.fullmatch(word))
    # Blood is the specimen, except in a test of urine, where it is what is looked for.
    return kept if kept & _OF_URINE else kept - {"blood"}


_ENTRIES = data_file("labs")
_FORMS = [
    ((lab, variant), form)
    for lab, entry in _ENTRIES.items()
    for variant, form in {"": entry, **entry.get("variants", {})}.items()
]
_BY_LOINC = {code: meant for meant, form in _FORMS for code in form["loinc"]}
_BY_SNOMED = {code: meant for meant, form in _FORMS for code in form.get("snomed", ())}
_NOT_SNOMED = {code for _, form in _FORMS for code in form.get("not_snomed", ())}
_BY_WORDS = {_words(name): meant for meant, form in _FORMS for name in form["names"]}

LABS: Mapping[str, Lab] = {
    name: Lab(
        name, entry["label"], entry["unit"], tuple(entry["normal"]), tuple(entry["plausible"]), entry.get("worse", "")
    )
    for name, entry in _ENTRIES.items()
}


def lab_of(system: System | str, code: str, name: str = "") -> str | None:
    """The key in `LABS` of a result, if it is one of them.

    A LOINC code has the last word, since urine creatinine (2161-8) is often named just "Creatinine". But a
    result whose name gives another fluid is never a blood test, whatever its code.
    """
    return meant[0] if (meant := _lab_and_variant(system, code, name)) else None


def variant_of(system: System | str, code: str, name: str = "") -> str:
    """`cystatin` for an eGFR from cystatin C alone, `race` for one that is adjusted for race, else ''."""
    by_code, by_name = _lab_and_variant(system, code, name), _BY_WORDS.get(_words(name))
    if not by_code:
        return ""
    # Laboratories send both eGFRs of a pair under one general code, and tell them apart by name.
    return by_code[1] or (by_name[1] if by_name and by_name[0] == by_code[0] else "")


def is_of_another_fluid(name: str, lab: str) -> bool:
    """Whether a test's name rules out that it is this one of `LABS`, as "K, urine" does potassium."""
    if lab in OF_NO_SPECIMEN:
        return False
    name = name.lower()
    return bool(_OTHER_FLUID.search(name) or (_URINE.search(name) and lab not in URINE_TESTS))


def _lab_and_variant(system: System | str, code: str, name: str) -> tuple[str, str] | None:
    if system in (System.LOINC, System.UNKNOWN) and re.fullmatch(r"\d+-\d", code):
        meant = _BY_LOINC.get(code)
    else:
        meant = None if code in _NOT_SNOMED else _BY_SNOMED.get(code) or _BY_WORDS.get(_words(name or code))
    return None if meant and is_of_another_fluid(name, meant[0]) else meant


LOINC_OF_ITEM = {
    "50809": "2339-0",
    "50852": "4548-4",
    "50862": "1751-7",
    "50882": "1963-8",
    "50893": "17861-6",
    "50904": "2085-9",
    "50905": "13457-7",
    "50906": "18262-6",
    "50907": "2093-3",
    "50912": "2160-0",
    "50931": "2345-7",
    "50970": "2777-1",
    "50971": "2823-3",
    "50983": "2951-2",
    "51000": "2571-8",
    "51006": "3094-0",
    "51007": "3084-1",
    "51070": "9318-7",
    "51099": "2890-2",
    "51222": "718-7",
}
"""Model-labelled from `d_labitems`. Any other item keeps its number as a local code."""


def smoking_status(text: str) -> int | None:
    """None for any other text. A bare yes or no does not say whether it speaks of now or of ever."""
    label = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*?\)", " ", text.lower())))
    return next((status for status, pattern in enumerate(_PATTERNS) if re.fullmatch(pattern, label)), None)
