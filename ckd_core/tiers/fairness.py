"""Whether a cutoff catches each group's cases as often as everyone's."""

from dataclasses import dataclass

from ckd_core.tiers.consequences import Range


@dataclass(frozen=True)
class GroupShare:
    """The share of a group's scored patients who are flagged, and the share of its past cases who would have been."""

    name: str
    patients: int
    flagged: float | None
    sensitivity: Range | None


@dataclass(frozen=True)
class Fairness:
    everyone: GroupShare
    groups: tuple[GroupShare, ...]

    @property
    def served_worse(self) -> list[GroupShare]:
        """The groups whose whole 95% interval lies below the share of everyone's cases that is caught."""
        overall = self.everyone.sensitivity
        return [each for each in self.groups if overall and each.sensitivity and each.sensitivity.high < overall.value]

    @property
    def unjudged(self) -> list[GroupShare]:
        return [each for each in self.groups if each.sensitivity is None]
