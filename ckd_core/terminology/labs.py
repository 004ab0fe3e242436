"""The tests and vital signs that are recognised, by LOINC code or by name.

MIMIC-IV's go by item id, since its names are ambiguous: its creatinine may be of urine or of ascites.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ckd_core.records.events import System
from ckd_core.terminology.tables import data_file


@dataclass(frozen=True)
class Lab:
    """A test. Both ranges are in `unit`, and include their ends."""

    name: str
    label: str
    unit: str
    normal: tuple[float, float]
    plausible: tuple[float, float]


_UNIT = re.compile(
    r"\b(ml ?/ ?min|(mg|g|[uµμm]mol|meq) ?/ ?(dl|l|g|mg|mmol|mol)|kg ?/ ?m[2²]|mm ?hg|kg|lbs?)\b"
    r"|/? ?1[.,]73 ?(m[2²]|sq ?m)?|(mass|moles)/volume|serum ?/ ?plasma"
)
# Words that do not change which test is meant. Any other word does: "creatinine clearance", "ionised calcium".
_FILLER = re.compile(
    r"serum|plasma|whole|venous|level|result|test|random|spot|fasting|estimated|predicted|calculated|direct"
    r"|mass|presence|in|or|by|to|ckd|epi|mdrd|2009|2021"
)
_OF_URINE = {"urine", "urinalysis", "ua", "dipstick", "dip", "strip"}

GRADED = ("dipstick", "urine_blood")
"""The tests whose result is a dipstick's grade, and has no unit."""


def _words(name: str) -> frozenset[str]:
    words = re.findall(r"[^\W_]+", re.sub("[/:]", " ratio ", _UNIT.sub(" ", name.lower())))
    kept = frozenset(word for word in words if not _FILLER.fullmatch(word))
    # Blood is the specimen, except in a test of urine, where it is what is looked for.
    return kept if kept & _OF_URINE else kept - {"blood"}


_ENTRIES = data_file("labs")
_BY_LOINC = {code: lab for lab, entry in _ENTRIES.items() for code in entry["loinc"]}
_BY_WORDS = {_words(name): lab for lab, entry in _ENTRIES.items() for name in entry["names"]}

LABS: Mapping[str, Lab] = {
    name: Lab(name, entry["label"], entry["unit"], tuple(entry["normal"]), tuple(entry["plausible"]))
    for name, entry in _ENTRIES.items()
}


def lab_of(system: System | str, code: str, name: str = "") -> str | None:
    """The key in `LABS` of a result, if it is one of them.

    A LOINC code has the last word, since urine creatinine (2161-8) is often named just "Creatinine".
    """
    if system in (System.LOINC, System.UNKNOWN) and re.fullmatch(r"\d+-\d", code):
        return _BY_LOINC.get(code)
    return _BY_WORDS.get(_words(name or code))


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
