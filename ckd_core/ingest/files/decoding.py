"""The encoding of a file that does not state one: the user's, or else the one that its bytes fit."""

import codecs

import charset_normalizer

from ckd_core.errors import Refused
from ckd_core.ingest.ledger import ImportLog
from ckd_core.ingest.proposal import Question

_KEY = "encoding"
# With more to choose from, a lone "é" or "µ" is too often taken for another alphabet's letter.
_DETECTED = ["utf_16", "cp1252"]
_MOST_GARBLED = 0.5
_OFFERED = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1254": "Turkish",
    "mac_roman": "Old Macintosh",
    "gbk": "Simplified Chinese",
    "big5": "Traditional Chinese",
    "shift_jis": "Japanese",
    "euc_kr": "Korean",
}


def encoding_of(name: str, sample: bytes, ledger: ImportLog) -> str:
    """The codec to read a file with. Any but UTF-8 is named in the report, and a guess can be changed."""
    given = ledger.answers.choice(_KEY)
    if given and not _decodes(b"", given):
        raise Refused(f"There is no text encoding called {given}. Give one such as {', '.join(_OFFERED)}.")
    match = charset_normalizer.from_bytes(sample, cp_isolation=_DETECTED, threshold=_MOST_GARBLED).best()
    found = "utf_8" if _decodes(sample, "utf_8") else match.encoding if match else None
    if found == "utf_16":
        ledger.note(f"{name} was read as UTF-16.")
        return found
    # UTF-16 with no byte-order mark passes for UTF-8, but for its zeros.
    if found == "utf_8" and not (given and b"\0" in sample[:4]):
        if given and not sample.isascii() and not codecs.lookup(given).name.startswith("utf-8"):
            ledger.note(f"{name} is in UTF-8, and was read so. The encoding {given} serves files that are not.")
        return found
    offered = _OFFERED | {given: _OFFERED.get(given, given)} if given else _OFFERED
    options = {codec: label for codec, label in offered.items() if _decodes(sample, codec)}
    text = f"{name} is not in UTF-8{f' or {given}' if given and given not in options else ''}. What is its encoding?"
    if found and not given:
        offer = f"{name} was read as {options[found]} text. Change this only if accented letters look wrong."
        ledger.questions.setdefault(_KEY, Question(_KEY, offer, options, found))
        ledger.note(
            f"{name} is not in UTF-8, and was read as {found} ({options[found]}). If names or headers look garbled, "
            f"choose another encoding on the Upload page, or as in --answer {_KEY}=cp1250."
        )
        return found
    if answer := ledger.ask(_KEY, text, options):
        ledger.note(f"{name} was read as {answer}.")
    # Until that is answered nothing is stored, and Latin-1 can show any bytes.
    return answer or "latin_1"


def mixed_encodings(name: str) -> Refused:
    return Refused(
        f"{name} has text that does not fit its encoding, as when two exports are joined. "
        "Save it again as UTF-8, or give each export as a file of its own."
    )


def _decodes(sample: bytes, codec: str) -> bool:
    try:
        # Decoding no bytes would not look the name up.
        "a".encode(codec)
        sample.decode(codec)
    except (LookupError, ValueError):
        return False
    return True
