"""Named sets of diagnoses, procedures and drugs, read from the files in `data/`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.errors import Refused
from ckd_core.records.events import Kind, System
from ckd_core.statistics.arrays import BoolArray
from ckd_core.terminology.rules import CodeRule, SetDefinition, rules_of
from ckd_core.terminology.tables import data_file


@dataclass(frozen=True)
class CodeSet:
    """The terms that mean one thing. Codes are given as stored: upper case, without dots."""

    name: str
    label: str
    source: str
    rules: tuple[CodeRule, ...] = field(repr=False)

    @property
    def kinds(self) -> frozenset[Kind]:
        """The kinds of event that can be in the set."""
        return frozenset(rule.kind for rule in self.rules)

    def contains(self, kind: Kind | str, system: System | str, code: str, name: str = "", atc: str = "") -> bool:
        """Whether one term is in the set. For many, use `members`."""
        term = {"system": system, "code": code, "name": name, "atc": atc}
        return any(
            all(bool(re.search(check.pattern, term[check.column])) == check.wanted for check in rule.checks)
            for rule in self.rules
            if rule.kind == kind
        )

    def members(self, terms: pd.DataFrame) -> BoolArray:
        """Which rows are in the set. `terms` has kind, system and code and, for drugs, name and atc."""
        found = np.zeros(len(terms), dtype=bool)
        kinds = _texts(terms["kind"])
        for kind in self.kinds:
            of_kind = np.flatnonzero(pc.equal(kinds, str(kind)))
            for rule in (rule for rule in self.rules if rule.kind == kind):
                rows = of_kind
                for check in rule.checks:
                    holds = pc.match_substring_regex(_texts(terms[check.column].iloc[rows]), check.pattern)
                    rows = rows[np.asarray(holds, dtype=bool) == check.wanted]
                found[rows] = True
        return found


def _texts(column: pd.Series) -> pa.Array:
    return pa.array(column.to_numpy(dtype=object), pa.string(), from_pandas=True).fill_null("")


_FILES = {
    name: data_file(name)
    for name in (
        "kidney",
        "chronic_conditions",
        "other_conditions",
        "drugs",
        "lab_proxies",
        "esrd_causes",
        "kidney_events",
        "study_groups",
        "care_drugs",
        "care_conditions",
    )
}
_ENTRIES = {name: SetDefinition(**entry) for entries in _FILES.values() for name, entry in entries.items()}


def _all_rules(name: str) -> tuple[CodeRule, ...]:
    entry = _ENTRIES[name]
    return (*rules_of(entry), *(rule for part in entry.includes.split() for rule in _all_rules(part)))


CODE_SETS: Mapping[str, CodeSet] = {
    name: CodeSet(name, entry.label, entry.source, _all_rules(name)) for name, entry in _ENTRIES.items()
}
CHRONIC_CONDITIONS: tuple[str, ...] = tuple(_FILES["chronic_conditions"])
DRUG_CLASSES: tuple[str, ...] = tuple(_FILES["drugs"])
LAB_PROXIES: tuple[str, ...] = tuple(_FILES["lab_proxies"])
ESRD_CAUSES: tuple[str, ...] = tuple(_FILES["esrd_causes"])


def code_set(name: str) -> CodeSet:
    """The set of that name."""
    if name not in CODE_SETS:
        raise Refused(f"There is no code set called '{name}'. Choose from: {', '.join(sorted(CODE_SETS))}.")
    return CODE_SETS[name]
