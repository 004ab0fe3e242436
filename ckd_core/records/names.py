"""Find and sort people's names whatever their order, case, accents and punctuation.

A search puts every spelling of its letters into a pattern, so a million names are read once and none is copied.
"""

import re
import unicodedata
from collections import defaultdict
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_ACCENTS = "\u0300-\u036f"
_APOSTROPHES = "'’‘ʼʻ`´"
_BETWEEN_WORDS = " \u00a0.,;/^‐‑–—\\-"
# Letters that Unicode does not take apart into a plain letter and an accent.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
# Müller is also written Mueller.
_SPELT_OUT = {"ä": "ae", "ö": "oe", "ø": "oe", "ü": "ue", "å": "aa"}
# Latin, Greek and Cyrillic.
_ACCENTED = (*range(0xC0, 0x500), *range(0x1E00, 0x2000))
_MOST_WORDS, _MOST_LETTERS = 8, 30


def names_matching(names: pa.ChunkedArray, text: str) -> NDArray[np.bool_]:
    """Which names hold every word of the text: "Garcia Jose" finds "José García" and "GARCÍA-LÓPEZ, José"."""
    typed = re.sub(f"[{_APOSTROPHES}]", "", unicodedata.normalize("NFKC", text.replace("´", "")).lower())
    words = [word for word in re.split(f"[\\s{_BETWEEN_WORDS}]+", typed) if _folded(word)]
    found, rows = np.zeros(len(names), dtype=bool), np.arange(len(names) if words else 0)
    # The longest word leaves the fewest names for the others to be sought in.
    for word in sorted(words, key=len, reverse=True)[:_MOST_WORDS]:
        holds = pc.match_substring_regex(names, _pattern(word[:_MOST_LETTERS]), ignore_case=True).fill_null(False)
        names, rows = names.filter(holds), rows[np.asarray(holds)]
    found[rows] = True
    return found


def without_accents(names: pa.Array) -> pa.Array:
    """For sorting, so that Álvarez is not after Zhang."""
    accented = pc.invert(pc.string_is_ascii(names)).fill_null(False)
    plain = pc.replace_substring_regex(pc.utf8_normalize(names.filter(accented), "NFKD"), f"[{_ACCENTS}]", "")
    return pc.replace_with_mask(names, accented, plain)


def _pattern(word: str) -> str:
    """Anywhere inside one word of a name or, from a word's start, across several, as "vandenberg" is."""
    within, across = f"[{_ACCENTS}{_APOSTROPHES}]*", f"[{_ACCENTS}{_APOSTROPHES}{_BETWEEN_WORDS}]*"
    spellings = dict.fromkeys(map(_folded, (word, word.translate(str.maketrans(_SPELT_OUT)))))
    letters = [_letters(spelling) for spelling in spellings]
    return "|".join(f"{within.join(each)}|(?:^|[{_BETWEEN_WORDS}]){across.join(each)}" for each in letters)


def _letters(plain: str) -> list[str]:
    """A pattern for each letter, or for each pair that one letter may stand for, as ß does for ss."""
    forms, patterns = _forms(), []
    for part in re.findall("|".join([*(pair for pair in forms if len(pair) == 2), "."]), plain):
        each = f"[{_ACCENTS}{_APOSTROPHES}{_BETWEEN_WORDS}]*".join(
            f"[\\x{{{ord(letter):x}}}{forms.get(letter, '')}]" for letter in part
        )
        patterns.append(f"(?:{each}|[{forms[part]}])" if len(part) == 2 else each)
    return patterns


@cache
def _forms() -> dict[str, str]:
    """By plain letter or pair of letters, the others that may be typed as it."""
    forms: dict[str, str] = defaultdict(str)
    for letter in filter(str.isalpha, map(chr, _ACCENTED)):
        for plain in {_folded(letter), _SPELT_OUT.get(letter.lower(), "")}:
            if len(plain) == 1 or plain in ("ss", "th", *_SPELT_OUT.values()):
                forms[plain] += letter
    return dict(forms)


def _folded(text: str) -> str:
    bare = re.sub(f"[{_ACCENTS}]", "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)
