"""Which ICD-9 and ICD-10 codes are one disease."""

import csv
from collections.abc import Mapping
from functools import cache

from ckd_core.records.events import System
from ckd_core.terminology.codes import describe
from ckd_core.terminology.groups import to_icd9, to_icd10
from ckd_core.terminology.tables import mapping_lines

Code = tuple[str, str]
"""A system and a code."""

ICD9, ICD10 = System.ICD9.value, System.ICD10.value
# Stages never go through the GEMs, whose nearest match to WHO's N18.0, end-stage disease, is "unspecified".
_STAGES: list[list[Code]] = [
    [(ICD10, "N183"), (ICD9, "5853"), (ICD10, "N1830"), (ICD10, "N1831"), (ICD10, "N1832")],
    *([(ICD10, f"N18{stage}"), (ICD9, f"585{stage}")] for stage in "124569"),
    [(ICD10, "N18"), (ICD9, "585")],
]


def is_ckd(system: str, code: str) -> bool:
    return (system, code[:3]) in {(ICD9, "585"), (ICD10, "N18")}


def merges(counts: Mapping[Code, int]) -> dict[Code, Code]:
    """For each code to be merged, the ICD-10 code that replaces it. Empty where the codes are all of one version.

    A pair must map to each other in both directions. Each code takes one partner, the commonest pairs first, so that
    two diseases which a version tells apart never become one.
    """
    if not {ICD9, ICD10} <= {system for system, _ in counts}:
        return {}
    merged = {}
    for stage in _STAGES:
        if len(present := [code for code in stage if code in counts]) > 1:
            merged.update({code: stage[0] for code in present if code != stage[0]})
    pairs = [
        (old, (ICD10, new))
        for old in counts
        if old[0] == ICD9 and not is_ckd(*old)
        for new in _both_ways().get(old[1], ())
        if (ICD10, new) in counts and not is_ckd(ICD10, new)
    ]
    taken = set()
    for old, new in sorted(pairs, key=lambda pair: (-counts[pair[0]] * counts[pair[1]], pair)):
        if old not in merged and new not in taken:
            merged[old] = new
            taken.add(new)
    return merged


def stand_ins(system: str, code: str) -> list[Code]:
    """The codes whose vector may serve for one that has none, best first. A code in no table has no stand-in."""
    if is_ckd(system, code):
        return next((stage for stage in _STAGES if (system, code) in stage), [])
    if system not in (ICD9, ICD10) or describe(system, code) == code:
        return []
    if system == ICD10:
        found = [(ICD9, to_icd9(code))]
    else:
        found = [(ICD10, new) for new in (to_icd10(code), *_both_ways().get(code, ()))]
    return [(version, other) for version, other in found if other and not is_ckd(version, other)]


@cache
def _both_ways() -> dict[str, list[str]]:
    """For an ICD-9 code, the ICD-10 codes that it maps to and from, each without the help of a second code."""
    forward, backward = (
        {(row[0], row[1]) for row in csv.reader(mapping_lines(name)[1:]) if row[4] == row[5] == "0"}
        for name in ("icd9toicd10cmgem.csv", "icd10cmtoicd9gem.csv")
    )
    targets: dict[str, list[str]] = {}
    for old, new in sorted(pair for pair in forward if pair[::-1] in backward):
        targets.setdefault(old, []).append(new)
    return targets
