"""A site's policy: its cutoffs, those of any clinics and providers with their own, and who a change would move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from ckd_core.errors import Refused
from ckd_core.statistics.arrays import BoolArray, FloatArray, IntArray
from ckd_core.tiers.policy import Cutoffs

SCOPES = ("clinic", "provider")
"""A provider's own cutoffs come before their clinic's."""

NOT_SCORED = "Not scored"
UNASSIGNED = "Unassigned"

Scope = tuple[str, str] | None
"""A column and a name, such as one clinic; None for the whole site."""


class Overtaken(Refused):
    """Someone else has published since the draft was begun."""


@dataclass(frozen=True, order=True)
class Local:
    """One clinic's or provider's cutoffs, for the site's tiers."""

    column: str
    name: str
    values: tuple[float, ...]


@dataclass(frozen=True)
class Policy:
    """Version 0 is the default, which nobody published, or a draft."""

    cutoffs: Cutoffs
    local: tuple[Local, ...] = ()
    version: int = 0
    reason: str = ""
    actor: str | None = None
    created: datetime | None = None

    def __post_init__(self) -> None:
        for each in self.local:
            if len(each.values) != len(self.cutoffs.values):
                raise Refused(
                    f"{each.name} has cutoffs of its own for {len(each.values) + 1} tiers. "
                    "Remove those before changing the number of tiers."
                )
            Cutoffs(each.values, self.cutoffs.names)

    @property
    def label(self) -> str:
        return f"policy {self.version}" if self.version else "default cutoffs"

    @property
    def rules(self) -> tuple[Cutoffs, tuple[Local, ...]]:
        """What decides tiers, apart from who published it and why."""
        return self.cutoffs, self.local

    @property
    def in_words(self) -> str:
        """All of its `rules`, so that two policies which differ never read alike."""
        own = (
            f"For {each.name} ({each.column}): {Cutoffs(each.values, self.cutoffs.names).in_words}"
            for each in self.local
        )
        return ". ".join([self.cutoffs.in_words, *own])

    def with_local(self, column: str, name: str, values: tuple[float, ...] | None) -> "Policy":
        """Give a clinic or provider its own cutoffs or, with None, the site's again."""
        others = [each for each in self.local if (each.column, each.name) != (column, name)]
        return replace(self, local=tuple(sorted([*others, *([Local(column, name, values)] if values else [])])))

    def has_own(self, scope: Scope) -> bool:
        return any((each.column, each.name) == scope for each in self.local)

    def cutoffs_for(self, scope: Scope) -> Cutoffs:
        own = [each.values for each in self.local if (each.column, each.name) == scope]
        return Cutoffs(own[0], self.cutoffs.names) if own else self.cutoffs

    def with_cutoffs(self, scope: Scope, cutoffs: Cutoffs) -> "Policy":
        return replace(self, cutoffs=cutoffs) if scope is None else self.with_local(*scope, cutoffs.values)

    def flags(self, risk: FloatArray, patients: pd.DataFrame) -> BoolArray:
        """Who is in the top tier."""
        return np.asarray(self.assign(risk, patients) == len(self.cutoffs.values))

    def assign(self, risk: FloatArray, patients: pd.DataFrame) -> IntArray:
        """Each patient's tier by the cutoffs that apply to them, from 0; −1 for no risk."""
        tiers, applying = self.cutoffs.assign(risk), self._applying(patients)
        own = np.flatnonzero(applying >= 0)
        for number, places in pd.Series(own).groupby(applying[own]).indices.items():
            tiers[own[places]] = Cutoffs(self.local[number].values, self.cutoffs.names).assign(risk[own[places]])
        return tiers

    def applied_to(self, patients: pd.DataFrame) -> list[tuple[Cutoffs, str]]:
        """Each patient's cutoffs, and the words that say which they are."""
        own = [(Cutoffs(each.values, self.cutoffs.names), f"{self.label}, for {each.name}") for each in self.local]
        return list(map([*own, (self.cutoffs, self.label)].__getitem__, self._applying(patients).tolist()))

    def governed(self, scope: Scope, patients: pd.DataFrame) -> BoolArray:
        """Whose tiers would follow the cutoffs of a clinic or provider or, with None, of the site."""
        if scope is None:
            return np.asarray(self._applying(patients) == -1)
        policy = self.with_local(*scope, self.cutoffs.values)
        return np.asarray(policy._applying(patients) == policy.local.index(Local(*scope, self.cutoffs.values)))

    def _applying(self, patients: pd.DataFrame) -> IntArray:
        applying = np.full(len(patients), -1)
        for column in SCOPES:
            numbers = {each.name: number for number, each in enumerate(self.local) if each.column == column}
            if numbers and column in patients:
                codes, names = pd.factorize(patients[column])
                own = np.array([*(numbers.get(name, -1) for name in names), -1])[codes]
                applying = np.where(own >= 0, own, applying)
        return applying


def moves(before: IntArray, before_names: Sequence[str], after: IntArray, after_names: Sequence[str]) -> pd.DataFrame:
    """Patients by their tier before (rows) and after (columns). Tier −1, not scored, is last if anyone has it."""
    rows, columns = len(before_names) + 1, len(after_names) + 1
    counts = np.bincount(before % rows * columns + after % columns, minlength=rows * columns).reshape(rows, columns)
    table = pd.DataFrame(counts, [*before_names, NOT_SCORED], [*after_names, NOT_SCORED])
    return table if (before < 0).any() or (after < 0).any() else table.iloc[:-1, :-1]


def workload(providers: pd.Series, before: BoolArray, after: BoolArray) -> pd.DataFrame:
    """`patients`, and how many are flagged `before` and `after`, for each provider; the busiest first."""
    codes, names = pd.factorize(providers.fillna(UNASSIGNED), sort=True)
    among = {"patients": codes, "before": codes[before], "after": codes[after]}
    counts = {name: np.bincount(each, minlength=len(names)) for name, each in among.items()}
    return pd.DataFrame(counts, names.astype(object)).sort_values("after", ascending=False, kind="stable")
