"""The care rules, as `rules.toml` states them."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

Condition = Sequence[str]
"""Alternatives, any one of which is enough. Each is one or more tests joined by "and"."""


@dataclass(frozen=True)
class CareRule:
    """docs/care-rules.md explains each key."""

    title: str
    advice: str
    source: str
    who: Condition
    shows: Sequence[str]
    when: Condition = ()
    needs: Sequence[str] = ()
    in_place: Condition = ()
    open_unless_known: bool = False
    contraindications: Mapping[str, Condition] = field(default_factory=dict)
    cautions: Mapping[str, Condition] = field(default_factory=dict)


_FILE = tomllib.loads(files("ckd_core.care").joinpath("rules.toml").read_text(encoding="utf-8"))

RULES: Mapping[str, CareRule] = {name: CareRule(**entry) for name, entry in _FILE["rules"].items()}
"""Most urgent first."""
EXCLUDED: Condition = _FILE["excluded"]
TERMS: Mapping[str, Condition] = _FILE["terms"]
REFERRAL_CRITERIA: Mapping[str, str] = _FILE["referral_criteria"]
TESTS_A_YEAR: Mapping[str, Sequence[int]] = _FILE["tests_a_year"]
