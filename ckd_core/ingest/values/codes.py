"""Codes as they come: dotted or not, several together, mangled by a spreadsheet, or several for one record."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ckd_core.ingest.cells import counted, is_missing, plain
from ckd_core.ingest.ledger import Column, ImportLog, place_of
from ckd_core.records.events import Kind, System
from ckd_core.terminology.code_sets import CODE_SETS
from ckd_core.terminology.codes import normalise
from ckd_core.terminology.tables import code_table

_ICD_LIKE = re.compile(r"\d{3,5}|[A-Z]\d[0-9A-Z]{1,5}")
_CODE = re.compile(r"(?=.*\d)[0-9A-Z][0-9A-Z.]*[†*+-]?", re.IGNORECASE | re.ASCII)
_BARE = re.compile("[0-9A-Z]{2,8}")
_BETWEEN = re.compile(r"[;,|/\n]")
_DECIMAL_COMMA = re.compile(r"(\d{1,3}),(\d\d?)")
# An ICD-9 code has three digits before its dot, so each of these was a number at some time.
_LOST_ZEROS = re.compile(r"\d\d?(\.\d+)?")
_FLOAT = re.compile(r"\d{4,}\.0")
_PROCEDURE = re.compile(r"((?=[A-Z]*\d)[0-9A-Z][0-9A-Z.]{2,})([-:]\w\w)*", re.IGNORECASE | re.ASCII)
_MANGLED_PROCEDURE = re.compile(r"\d[.,]\d\d?|\d\d?|\d{4,}\.0")
ZEROS = {
    "restore": "Yes: restore the zeros wherever only the padded code exists",
    "written": "No: the codes are as written",
}
_SYSTEM_NAMES = {
    System.ICD9: "(.*icd|i)?0?9(cm)?(dx|diag(nosis)?)?",
    System.ICD10: "(.*icd|i)?1?0(cm|who|gm|am|ca)?(dx|diag(nosis)?)?",
    System.ICD9PROC: "icd9(cm)?(proc(edure)?|pcs|px|vol3)",
    System.ICD10PCS: ".*icd10(pcs|proc(edure)?|px)|pcs",
    System.CPT: ".*(cpt|hcpcs).*",
    System.SNOMED: ".*(snomed|sct).*",
    System.LOINC: ".*loinc.*",
    System.ATC: "(.*who.*)?atc(code)?",
    System.NDC: ".*ndc(1[01])?(code|cd)?",
    System.RXNORM: ".*(rxnorm|rxcui).*",
    System.LOCAL: "local",
}

_AS_PROCEDURES: dict[str, str] = {System.ICD9: System.ICD9PROC, System.ICD10: System.ICD10PCS}

StatedCode = tuple[str, str]
"""A system and a code."""


def split_codes(text: str) -> list[str]:
    """The codes in one cell, in order, without any description that follows them."""
    if found := _DECIMAL_COMMA.fullmatch(text):
        text = f"{found[1]}.{found[2]}"
    if _BARE.fullmatch(text):
        return [normalise(text)]
    codes = []
    for piece in _BETWEEN.split(plain(text.replace("\n", ";"))):
        tokens = re.sub(r"""[][(){}"'=:]""", " ", piece).split()
        if not all(map(_CODE.fullmatch, tokens)):
            tokens = [token for token in tokens if _ICD_LIKE.fullmatch(normalise(token))][:1]
        # Left as it is, 38.9 (septicaemia, 038.9) would become 389 (hearing loss).
        codes += [normalise(re.sub(r"^\d\d?(?=\.)", lambda n: n[0].zfill(3), t).rstrip("+-")) for t in tokens]
    return codes


def looks_like_codes(texts: list[str]) -> bool:
    coded = sum(any(map(_ICD_LIKE.fullmatch, split_codes(text))) for text in texts)
    return 2 * coded >= len(texts)


def read_codes(
    column: Column, held_numbers: bool, ledger: ImportLog, beside: Sequence[Column] = ()
) -> dict[str, list[str]]:
    """The codes in each of a column's texts. Others are missing, or are set aside as unreadable.

    The table's other columns of codes, `beside` it, help to show whether zeros were lost.
    """
    texts = [text for text in ledger.texts(column) if not is_missing(text) and text.lower() != "none"]
    as_floats = any(map(_FLOAT.fullmatch, texts)) and all(t.endswith(".0") for t in texts if t[0].isdigit())
    mangled = [text for text in texts if _LOST_ZEROS.fullmatch(text) or _FLOAT.fullmatch(text)]
    mangled = mangled or [text for text in texts if _DECIMAL_COMMA.fullmatch(text)]
    if mangled or held_numbers:
        note_numbers(column, ledger, mangled[0] if mangled else "")
    codes = {
        text: split_codes(text.removesuffix(".0") if as_floats or _FLOAT.fullmatch(text) else text) for text in texts
    }
    ledger.set_aside_texts(column, [text for text in texts if not codes[text]], "Not a diagnosis code")
    codes |= _with_zeros(column, texts, beside, ledger)
    return {text: found for text, found in codes.items() if found}


def _with_zeros(column: Column, texts: list[str], beside: Sequence[Column], ledger: ImportLog) -> dict[str, list[str]]:
    """Undotted ICD-9 codes under 100 lose their zeros as numbers: 0389, sepsis, becomes 389, hearing loss."""
    digits = {text: bare for text in texts if re.fullmatch(r"[1-9]\d{0,3}", bare := text.removesuffix(".0"))}
    if not digits:
        return {}
    known = code_table(System.ICD9).descriptions
    padded = {text: [each for each in (f"0{code}", f"00{code}") if each in known] for text, code in digits.items()}
    lost = [text for text, code in digits.items() if code not in known and padded[text]]
    if not (lost or ledger.answers.choice("code_zeros") == "restore"):
        return {}
    every = {text.removesuffix(".0") for each in (column, *beside) for text in ledger.texts(each)}
    # Codes that were cut to three digits are headings too, and few of those are any code with a zero before it.
    headings = {code for code in every if re.fullmatch(r"\d{3,4}", code) and code not in known}
    unexplained = [code for code in headings if f"0{code}" not in known and f"00{code}" not in known]
    if any(re.match(r"0\d\d|\d+\.[1-9]", code) for code in every):
        return {}
    if 2 * len(unexplained) > len(headings) and "code_zeros" not in ledger.answers.choices:
        return {}
    if lost and not _are_lost(column, lost[0], ledger):
        return {}
    if either := [code for text, code in digits.items() if code in known and padded[text]]:
        ledger.note("Kept as written, although they are codes with a leading zero too", column, quoting=either)
    unclear = [text for text in lost if len(padded[text]) > 1]
    if restored := len(lost) - len(unclear):
        ledger.note(f"Restored the leading zeros of {counted(restored, 'distinct code')}.", column)
    ledger.set_aside_texts(column, unclear, "Has lost one zero or two, and is a code either way")
    return {text: [] if text in unclear else padded[text] for text in lost}


def _are_lost(column: Column, example: str, ledger: ImportLog) -> bool:
    text = (
        f'Column "{column.header}" has numbers that are whole ICD-9 codes only with a zero before them, as on '
        f"{place_of(column, example, ledger)}, and no code begins with a zero. If you can, export the codes again as "
        "text. Have they lost their leading zeros?"
    )
    return ledger.ask("code_zeros", text, ZEROS, column.header) == "restore"


def note_numbers(column: Column, ledger: ImportLog, example: str = "") -> None:
    where = f", as on {place_of(column, example, ledger)}" if example else ""
    ledger.note(
        f"A spreadsheet has turned codes into numbers{where}. "
        "Zeros at either end may be lost, which makes one code another. Export the column again as text.",
        column,
    )


def read_procedure_codes(column: Column, held_numbers: bool, ledger: ImportLog) -> dict[str, list[str]]:
    """Like `read_codes`. An ICD-9 procedure has two digits before its dot, and a CPT code may have a modifier."""
    texts = [text for text in ledger.texts(column) if not is_missing(text) and text.lower() != "none"]
    mangled = [text for text in texts if _MANGLED_PROCEDURE.fullmatch(text)]
    if mangled or held_numbers:
        note_numbers(column, ledger, mangled[0] if mangled else "")
    codes = {}
    for text in texts:
        written = re.sub(r"^(\d\d?),(\d\d?)$", r"\1.\2", text[:-2] if _FLOAT.fullmatch(text) else text)
        found = (_PROCEDURE.fullmatch(token) for token in re.split(r"""[][\s;,|/"']+""", written))
        codes[text] = [re.sub(r"^(?=\d\.)", "0", code[1]) for code in found if code]
    ledger.set_aside_texts(column, [text for text in texts if not codes[text]], "Not a procedure code")
    return {text: found for text, found in codes.items() if found}


def named_system(text: str) -> System | None:
    """The system that a cell or header names: `9`, `ICD-10-CM`, Medicare's `0` for ICD-10, `NDC code`."""
    joined = re.sub(r"[\W_]", "", plain(text).removesuffix(".0"))
    return next((system for system, pattern in _SYSTEM_NAMES.items() if re.fullmatch(pattern, joined)), None)


def read_systems(column: Column, ledger: ImportLog) -> dict[str, System]:
    """The system that each text names. A plain `ICD` names none, and leaves the version to the code."""
    texts = [text for text in ledger.texts(column) if not is_missing(text) and plain(text) != "icd"]
    return {text: named_system(text) or System.UNKNOWN for text in texts}


@lru_cache(maxsize=65_536)
def sets_of(kind: str, system: str, code: str, name: str = "") -> frozenset[str]:
    """The names of the code sets that hold a term, whose code is as written."""
    if kind == Kind.PROCEDURE:
        system = _AS_PROCEDURES.get(system, system)
    return frozenset(title for title, each in CODE_SETS.items() if each.contains(kind, system, normalise(code), name))


def telling(kind: str, main: Sequence[StatedCode], others: Iterable[StatedCode]) -> list[StatedCode]:
    """Each of `others` that is in a code set which the codes before it are not, the most telling first.

    N18.9 must not hide the stage that SNOMED CT gives beside it, and two codes of one meaning must not count twice.
    """
    listed = sorted({code for code in others if sets_of(kind, *code)}, key=lambda c: (-len(sets_of(kind, *c)), c))
    if any(sets_of(kind, *code) & {"aki", "ckd"} for code in (*main, *listed)):
        listed = [code for code in listed if "unspecified-kidney-failure" not in sets_of(kind, *code)]
    kept: list[StatedCode] = []
    for code in listed:
        if sets_of(kind, *code).difference(*(sets_of(kind, *each) for each in (*main, *kept))):
            kept.append(code)
    return kept
