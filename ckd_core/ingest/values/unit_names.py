"""Units as people spell them, in headers, unit columns and cells."""

import re
import unicodedata
from functools import lru_cache

# Longer spellings come first, so that mg/mmol is not taken for mg/mg or mmol/mol.
_SPELLINGS = {
    "mL/min/1.73 m²": r"ml~min(ute)?(~1[.,_ ]?73~(m\^?2?|sqm))?",
    "mg/mmol": r"mg~mmol|g~mol",
    "mmol/mol": r"mmol~mol",
    "µmol/L": r"(u|μ|mc|micro)mol(~l)?",
    "mmol/L": r"mmol(~l)?",
    "mEq/L": r"meq(~l)?",
    "mg/dL": r"mg~dl|mg ?%",
    "g/dL": r"gm?~dl",
    "g/g": r"g~g|mg~mg",
    "mg/g": r"mg~g|(u|μ|mc)g~mg",
    "g/L": r"g~l",
    "kg/m²": r"kg~m\^?2",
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
_PER_CREATININE = re.compile(r"^ ?(cr|cre|creat|creatinine)\b")


@lru_cache(maxsize=4096)
def find_unit(text: str) -> tuple[str | None, str]:
    """The unit that a text names, if any, and the rest of the text in lower case."""
    text = unicodedata.normalize("NFKC", text).lower()
    for unit, pattern in _PATTERNS.items():
        if found := pattern.search(text):
            return unit, f"{text[: found.start()]} {_PER_CREATININE.sub('', text[found.end() :])}"
    return None, text
