"""The unit of a measured value: as people spell it, else as its median shows, else asked.

Baseline tables and lab results both settle it here, and convert by `clinical.units.UNITS`.
"""

import re
import unicodedata
from functools import lru_cache

from ckd_core.clinical.units import PLAUSIBLE, UNITS, Conversion
from ckd_core.ingest.cells import plain
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.roles import QUANTITIES, family
from ckd_core.studies.horizons import DAYS_PER_MONTH, DAYS_PER_YEAR

# Longer spellings come first, so that mg/mmol is not taken for mg/mg or mmol/mol.
_SPELLINGS = {
    "mL/min/1.73 m²": r"ml~min(ute)?(~(1[.,_ ]?73(~(m(\^|\*\*?)?2?|sq[ .]*m))?|bsa))?",
    "mg/mmol": r"mg~mmol|g~mol",
    "mmol/mol": r"mmol~mol",
    "µmol/L": r"(u|μ|mc|micro)mol(~l)?",
    "mmol/L": r"mmol(~l)?",
    "mEq/L": r"meq(~l)?",
    "mg/dL": r"mg~dl|mg ?%",
    "g/dL": r"gm?~dl",
    "g/g": r"g~g|mg~mg",
    "mg/g": r"mg~gm?|(u|μ|mc)g~mg",
    "g/L": r"g~l",
    "mg/L": r"mg~l",
    "kg/m²": r"kg~m\^?2",
    "kg": r"kgs?(?![ _.*·]*m)",
    "lb": r"lbs?(_av)?|pounds",
    "mmHg": r"mm~hg",
    "%": r"%|pct|percent",
    "days": r"days?",
    "weeks": r"weeks?|wks?",
    "months": r"months?|mos?|mths?",
    "years": r"years?|yrs?",
}
_PATTERNS = {
    unit: re.compile(rf"(?<![a-zμ])({spelling.replace('~', '[ _./]*(per[ _.]*)?')})(?=cr|[^a-z/]|$)")
    for unit, spelling in _SPELLINGS.items()
}
_PER_CREATININE = re.compile(r"^[ _]?(cr|cre|creat|creatinine)\b")


@lru_cache(maxsize=4096)
def find_unit(text: str) -> tuple[str | None, str]:
    """The unit that a text names, if any, and the rest of the text in lower case."""
    text = unicodedata.normalize("NFKC", text).lower()
    for unit, pattern in _PATTERNS.items():
        if found := pattern.search(text):
            return unit, f"{text[: found.start()]} {_PER_CREATININE.sub('', text[found.end() :])}"
    return None, text


DAYS_IN = {"days": 1, "weeks": 7, "months": DAYS_PER_MONTH, "years": DAYS_PER_YEAR}

CONVERSIONS = UNITS | {"followup_days": {unit: Conversion(days) for unit, days in DAYS_IN.items()}}
POSSIBLE = PLAUSIBLE | {"followup_days": (0, 100 * DAYS_PER_YEAR)}

_QUANTITY_OF = {quantity.stored_as: name for name, quantity in QUANTITIES.items()}
# CKD-EPI 2009 reads about 6% under 2021, which is no cause for remark.
_DISAGREEMENT = 0.12


def stored_name(role: str) -> str | None:
    """The stored column that a measured role fills; None for other roles."""
    if family(role) in QUANTITIES:
        return QUANTITIES[family(role)].stored_as
    return role if role in UNITS else None


def usual_unit(measure: str, written: str, name: str = "") -> str | None:
    """The unit under its usual spelling, or as written if it has none. A blank one may be in the test's name."""
    if not written:
        return find_unit(name)[0]
    # UCUM writes mm[Hg], [lb_av] and mL/min/{1.73_m2}.
    bare = plain(re.sub(r"[][]", "", written).replace("{", " ").replace("}", "").replace("_m2", "m2"))
    unit, rest = find_unit(bare)
    if unit and not re.search(r"\w", re.sub(r"\(calc\w*\)", "", rest)):
        return unit
    return next((known for known in UNITS.get(measure, ()) if plain(known) == bare), written)


def unit_by_median(measure: str, median: float) -> str | None:
    """The only unit in which a cohort could have this median, if there is just one."""
    if name := _QUANTITY_OF.get(measure):
        fitting = [unit for unit, (low, high) in QUANTITIES[name].usual_medians.items() if low <= median <= high]
    else:
        low, high = POSSIBLE[measure]
        fitting = [unit for unit, to in CONVERSIONS[measure].items() if low <= median * to.factor + to.offset <= high]
    return fitting[0] if len(fitting) == 1 else None


def measure_of(name: str) -> str | None:
    """The measure whose unit is asked under this name: `acr_mg_g` for `acr_unit`'s `acr`."""
    return QUANTITIES[name].stored_as if name in QUANTITIES else name if name in CONVERSIONS else None


def unit_options(measure: str) -> dict[str, str]:
    """Each of a measure's units, under a key that can be typed on a command line."""
    return {unit.replace("µ", "u").replace("%", "pct").lower(): unit for unit in CONVERSIONS[measure]}


def unit_question(measure: str) -> str:
    """The key under which its unit is asked."""
    return f"{_QUANTITY_OF.get(measure, measure)}_unit"


def ask_unit(measure: str, question: str, ledger: ImportLog, header: str = "") -> str | None:
    options = unit_options(measure)
    header = header or ledger.unitless_headers.get(measure, "")
    return options.get(ledger.ask(unit_question(measure), question, options, header) or "")


def note_disagreement(median_ratio: float, ledger: ImportLog) -> None:
    """Say so if supplied eGFRs stand well apart from those that their creatinines give."""
    if abs(gap := median_ratio - 1) > _DISAGREEMENT:
        ledger.note(
            f"The supplied eGFR is a median {abs(gap):.0%} {'above' if gap > 0 else 'below'} CKD-EPI 2021 "
            "from the creatinine. The supplied eGFR is used; check its equation and the coding of sex."
        )
