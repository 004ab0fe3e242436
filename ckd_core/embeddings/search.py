"""Finding codes by their number or by words of their description."""

import re
import unicodedata
from functools import lru_cache

import pandas as pd

from ckd_core.terminology.codes import normalise

# Clinicians and the two ICD versions have different words for the same thing.
_SAME_AS = {
    "renal": "kidney",
    "ckd": "chronic kidney disease",
    "esrd": "end stage kidney disease",
    "aki": "acute kidney failure",
    "i": "1",
    "ii": "2",
    "iii": "3",
    "iv": "4",
    "v": "5",
}


def matching_codes(codes: pd.DataFrame, text: str) -> pd.DataFrame:
    """The code itself, codes under it, whole words, then starts of words; commonest first in each."""
    code = normalise(text)
    words = [part for word in _words(text) for part in _SAME_AS.get(word, word).split()]
    if not words:
        return codes.head(0)

    def rank(candidate: str, description: str) -> int | None:
        if candidate.startswith(code):
            return 0 if candidate == code else 1
        searchable = _searchable(description)
        if not all(f" {word}" in searchable for word in words):
            return None
        return 2 if all(f" {word} " in searchable for word in words) else 3

    ranks = pd.Series(map(rank, codes.code, codes.description), index=codes.index, dtype=float).dropna()
    order = pd.DataFrame({"rank": ranks, "rarity": -codes.records[ranks.index]}).sort_values(["rank", "rarity"])
    return codes.loc[order.index]


def _words(text: str) -> list[str]:
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.findall(r"[a-z0-9]+", unaccented.lower().replace("'", ""))


@lru_cache(maxsize=32_768)
def _searchable(description: str) -> str:
    words = _words(description)
    return f" {' '.join(words + [_SAME_AS[word] for word in words if word in _SAME_AS])} "
