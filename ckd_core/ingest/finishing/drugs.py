"""Drug codes in one form each, and the ingredients that the user's drug table gives them."""

import re
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from ckd_core.ingest.ledger import Ledger
from ckd_core.records.events import System

_HYPHENATED_NDC = re.compile(r"(\d{4,5})[- ](\d{3,4})[- ](\d\d?)", re.ASCII)
_ATC = re.compile(r"[A-V]\d\d([A-Z]([A-Z](\d\d)?)?)?", re.ASCII)


@dataclass(frozen=True)
class Drug:
    ingredient: str = ""
    atc: str = ""


def drug_code(stated: str | None, written: str, known_ndcs: Container[str] = ()) -> tuple[str, str]:
    """A drug's system and code. An NDC with too few digits and no hyphens needs one reading to be a known NDC."""
    code = written.upper().removesuffix(".0")
    if stated not in (None, System.NDC):
        return str(stated), code
    if found := _HYPHENATED_NDC.fullmatch(code):
        return System.NDC, found[1].zfill(5) + found[2].zfill(4) + found[3].zfill(2)
    if code.isdigit() and (stated or 8 <= len(code) <= 11):
        fitting = [ndc for ndc in _ndc_readings(code) if len(code) == 11 or ndc in known_ndcs]
        return (System.NDC, fitting[0]) if len(fitting) == 1 else (System.UNKNOWN, code)
    return System.ATC if _ATC.fullmatch(code) else System.UNKNOWN, code


def _ndc_readings(digits: str) -> set[str]:
    """Ten digits lack a zero at the start of one of three parts; fewer have lost theirs in a spreadsheet."""
    return {f"{digits[:at]}0{digits[at:]}" for at in (0, 5, 9)} if len(digits) == 10 else {digits.zfill(11)}


def read_drug_table(ledger: Ledger) -> dict[str, Drug]:
    """Each code's drug. NDC and RxNorm codes differ in length, so one mapping holds both."""
    ledger.execute("DELETE FROM staged_drugs WHERE code IS NULL OR coalesce(ingredient, atc) IS NULL")
    entries: dict[str, list[tuple[str | None, str | None]]] = defaultdict(list)
    for stated, written, ingredient, atc in ledger.execute("SELECT DISTINCT * EXCLUDE (id) FROM staged_drugs"):
        system, code = drug_code(stated, written)
        unpadded = system == System.UNKNOWN and code.isdigit() and len(code) >= 8
        for key in {code, *(_ndc_readings(code) if unpadded else ())}:
            entries[key].append((ingredient, atc))
    # A combination has a row for each ingredient.
    return {
        code: Drug(
            " / ".join(sorted({ingredient for ingredient, _ in rows if ingredient})),
            min((atc.upper() for _, atc in rows if atc), default=""),
        )
        for code, rows in entries.items()
    }
