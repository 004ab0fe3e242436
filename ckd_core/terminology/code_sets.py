"""Named sets of diagnoses, procedures and drugs, read from the files in `data/`."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ckd_core.errors import Refused
from ckd_core.records.events import Kind, System
from ckd_core.statistics.arrays import BoolArray
from ckd_core.terminology.rules import CodeRule, SetDefinition, rules_of
from ckd_core.terminology.tables import data_file, data_rows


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

    def members(self, terms: pd.DataFrame | pa.Table) -> BoolArray:
        """Which rows are in the set. `terms` has kind, system and code and, for drugs, name and atc.

        For many sets, give their `term_texts`.
        """
        found, texts = np.zeros(len(terms), dtype=bool), terms if isinstance(terms, pa.Table) else term_texts(terms)
        for kind in self.kinds:
            of_kind = np.flatnonzero(pc.equal(texts["kind"], str(kind)).to_numpy())
            for rule in (rule for rule in self.rules if rule.kind == kind):
                rows = of_kind
                for check in rule.checks:
                    if len(rows):
                        holds = pc.match_substring_regex(texts[check.column].take(rows), check.pattern)
                        rows = rows[holds.to_numpy() == check.wanted]
                found[rows] = True
        return found


def term_texts(terms: pd.DataFrame) -> pa.Table:
    held = (name for name in ("kind", "system", "code", "name", "atc") if name in terms)
    return pa.table(
        {
            name: pa.array(terms[name].to_numpy(dtype=object), pa.string(), from_pandas=True).fill_null("")
            for name in held
        }
    )


@dataclass(frozen=True)
class CodeBook:
    """Every set as it was defined at one time. A training run keeps the book that it learnt from."""

    digest: str
    files: Mapping[str, Mapping[str, Any]] = field(compare=False, repr=False)
    """Each data file's entries, by set."""

    @classmethod
    def of(cls, files: Mapping[str, Mapping[str, Any]]) -> "CodeBook":
        return cls(hashlib.sha256(json.dumps(files).encode()).hexdigest(), files)

    @classmethod
    def load(cls, path: Path) -> "CodeBook":
        return cls.of(json.loads(path.read_text("utf-8")))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self.files, indent=1), "utf-8")

    @cached_property
    def sets(self) -> Mapping[str, CodeSet]:
        entries = {name: SetDefinition(**entry) for file in self.files.values() for name, entry in file.items()}

        def rules(entry: SetDefinition) -> tuple[CodeRule, ...]:
            return (*rules_of(entry), *(rule for part in entry.includes.split() for rule in rules(entries[part])))

        return {name: CodeSet(name, entry.label, entry.source, rules(entry)) for name, entry in entries.items()}

    def code_set(self, name: str) -> CodeSet:
        """A set that was added since is as it is now."""
        return self.sets[name] if name in self.sets else code_set(name)

    @property
    def chronic_conditions(self) -> tuple[str, ...]:
        return tuple(self.files["chronic_conditions"])

    @property
    def drug_classes(self) -> tuple[str, ...]:
        return tuple(self.files["drugs"])

    @property
    def lab_proxies(self) -> tuple[str, ...]:
        return tuple(self.files["lab_proxies"])

    @property
    def esrd_causes(self) -> tuple[str, ...]:
        return tuple(self.files["esrd_causes"])


_FILES = (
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


def _current_files() -> dict[str, dict[str, Any]]:
    """With the concepts of `concepts.csv` put into their sets, so that a stored book needs no other file.

    A row is a SNOMED CT concept or a family of them, under this project's own summary of their titles. It is in the
    set of each thing that it states. Its `list` is its main source, which docs/code-sets.md credits. These parts of
    the source lists were left out:

    | List | Left out |
    |---|---|
    | `CKDATRISK2_COD` | Catheters, fistulas, waiting lists, donors, past dialysis, acquired nephrotic syndrome |
    | `DIAB`, `PREGDEL` | Neonatal diabetes that may pass, insulin resistance, most of `PREGDEL` |
    | `DMTYPE1AUDIT_COD`, `DMTYPE2AUDIT_COD`, `DEM_COD` | Two rare syndromes of diabetes; rare dementias |
    | `CHD_COD`, `STRK_COD`, `TIA_COD` | Planned procedures; stroke in children; carotid disease with no stroke |
    | `AFIB_COD` | Flutter alone |
    | `GM` (Greater Manchester) | Haematuria from cystitis; standing, night, least and greatest blood pressures |
    | UK Renal Registry | Creatinine of no stated specimen |

    The concepts for frailty, renal artery stenosis, angioedema, malnutrition and hereditary disease come from no
    single list: each was seen in public code. Conditions with no source list have their main concepts only.
    """
    files = {name: data_file(name) for name in _FILES}
    entries = {name: entry for file in files.values() for name, entry in file.items()}
    for row in data_rows("concepts"):
        key = "snomed_procedures" if row["kind"] == Kind.PROCEDURE else "snomed"
        for name in row["sets"].split():
            entries[name][key] = f"{entries[name].get(key, '')} {row['codes']}".strip()
    return files


CURRENT_BOOK = CodeBook.of(_current_files())
CODE_SETS = CURRENT_BOOK.sets
DRUG_CLASSES = CURRENT_BOOK.drug_classes
FIRST_BOOK_PATH = Path(__file__).with_name("first_code_sets.json")
"""The book of every run that was stored without one. It is never edited."""


def code_set(name: str) -> CodeSet:
    """The set of that name."""
    if name not in CODE_SETS:
        raise Refused(f"There is no code set called '{name}'. Choose from: {', '.join(sorted(CODE_SETS))}.")
    return CODE_SETS[name]
