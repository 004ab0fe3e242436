"""Short, readable names for codes and clusters."""

import re

import numpy as np
import pandas as pd

from ckd_core.statistics.arrays import FloatArray
from ckd_core.terminology.codes import NO_CHAPTER

_VAGUE_START = re.compile(r"^((other|and|unspecified|specified) )+", re.IGNORECASE)
_QUALIFIERS = re.compile(r"(, | without | not elsewhere | of unspecified | with unspecified ).*")
_ASIDE = re.compile(r" ?(\(.*?\)|\[.*?\])")


def cluster_name(members: pd.DataFrame, centrality: FloatArray) -> str:
    """Name a cluster for its two leading conditions, or for its chapter and one where a chapter dominates.

    A code leads by being both common and near the centre: the commonest alone is often a bystander such as
    hypertension, and the most central alone is often obscure.
    """
    weight = np.log(members.records.to_numpy()) * centrality
    leaders = members.description.iloc[np.argsort(-weight, kind="stable")[:10]]
    first, *others = dict.fromkeys(_condition(description) for description in leaders)
    shares = members.chapter.value_counts(normalize=True)
    if len(members) >= 10 and shares.iloc[0] > 0.5 and shares.index[0] != NO_CHAPTER:
        in_chapter = leaders[members.chapter[leaders.index] == shares.index[0]]
        if len(in_chapter):
            return f"{shares.index[0]}: {_condition(in_chapter.iloc[0])}"
    return "; ".join([first, *others[:1]])


def _condition(description: str) -> str:
    """The description without its qualifiers: "Anemia, unspecified" is "Anemia"."""
    core = _VAGUE_START.sub("", _QUALIFIERS.sub("", _ASIDE.sub("", description))).strip() or description
    return core[0].upper() + core[1:]
