"""The patients that a model is judged by, on a map of their diagnoses."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd

from ckd_core.access.actors import Permission
from ckd_core.charts.patient_map import Colouring
from ckd_core.charts.theme import BLUE, GREY, RAISES, SKY, sentence, tier_colours
from ckd_core.embeddings.embedding import Embedding, code_label
from ckd_core.errors import Refused
from ckd_core.explain.patient_map import PatientMap, contrast, map_patients
from ckd_core.reports.wording import decimal, share
from ckd_core.scoring.coded_cohorts import codes_of
from ckd_core.scoring.policies import current_policy
from ckd_core.scoring.view import View
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.curves import Timeline, risk_at
from ckd_core.statistics.follow_up import Status
from ckd_core.workflows.research.disease_maps import MapView

_FEWEST_POINTS = 10


@dataclass(frozen=True, eq=False)
class Region:
    """A region against the rest of the map. `profile` is text; the others are tables from `contrast`."""

    profile: pd.DataFrame
    clusters: pd.DataFrame
    codes: pd.DataFrame


@dataclass(frozen=True)
class _Key:
    """Users and horizons share a layout, so only the scoring tells views apart."""

    scoring: Hashable
    view: View = field(compare=False)


def patient_map(view: View, diseases: MapView) -> PatientMap:
    view.actor.require(Permission.SEE_PSEUDONYMS)
    return _patient_map(_Key(view.scoring, view), diseases.embedding)


def by_tier(view: View, points: PatientMap) -> Colouring:
    cutoffs, risk = current_policy(view).cutoffs, view.judged.risk(view.horizon)[points.places]
    group = np.where(np.isnan(risk), 0, cutoffs.assign(np.nan_to_num(risk)) + 1)
    return Colouring(("Not scored", *cutoffs.names), (GREY, *tier_colours(len(cutoffs.names))), group)


def by_outcome(view: View, points: PatientMap) -> Colouring:
    follow_up, days = view.judged.cohort.follow_up, view.horizon.days
    if view.judged.why_no_outcomes or follow_up is None:
        raise Refused(str(view.judged.why_no_outcomes))
    follow_up = follow_up[points.places]
    died = (follow_up.status == Status.DEATH) & (follow_up.days <= days)
    group = np.select([follow_up.event_by(days), died, follow_up.followed_to(days)], [3, 2, 1], 0)
    names = ("Outcome unknown", "Free of it", "Died first", sentence(view.question))
    return Colouring(names, (GREY, SKY, BLUE, RAISES), group)


def region(view: View, diseases: MapView, chosen: list[int]) -> Region:
    points, codes = patient_map(view, diseases), diseases.embedding.codes
    inside = np.isin(np.arange(len(points.places)), chosen)
    if min(inside.sum(), (~inside).sum()) < _FEWEST_POINTS:
        raise Refused(f"Select at least {_FEWEST_POINTS} patients, and leave as many to compare them with.")
    sides = {"Selected": _profile(view, points, inside), "The rest": _profile(view, points, ~inside)}
    names = list(diseases.table.sort_values("cluster")["name"])
    return Region(
        pd.DataFrame(sides).rename_axis("Measure").reset_index(),
        contrast(points.codes, diseases.clusters - 1, names, inside),
        contrast(points.codes, np.arange(len(codes)), list(map(code_label, codes.code, codes.description)), inside),
    )


def _profile(view: View, points: PatientMap, side: BoolArray) -> dict[str, str]:
    cohort, rows = view.judged.cohort, points.places[side]
    age, male, risk = (
        pd.Series(values[rows]).dropna()
        for values in (cohort.column("age"), cohort.column("male"), view.judged.risk(view.horizon))
    )
    found = {
        "Patients": f"{len(rows):,}",
        "Median age, years": decimal(age.median() if len(age) else None, 0),
        "Men": share(male.mean() if len(male) else None),
        "Median number of diagnoses": decimal(float(np.median(np.bincount(points.codes.place)[side])), 0),
        "Mean predicted risk, of those scored": share(risk.mean() if len(risk) else None),
    }
    if cohort.follow_up is not None and not view.judged.why_no_outcomes:
        seen = risk_at(Timeline.of(cohort.follow_up[rows[cohort.followed[rows]]]).count_all(), view.horizon.days)
        found[f"Observed {view.question} (95% interval)"] = (
            f"{share(seen.risk)} ({share(seen.low)} to {share(seen.high)})" if seen else share(None)
        )
    return found


@lru_cache(maxsize=6)
def _patient_map(key: _Key, embedding: Embedding) -> PatientMap:
    codes = codes_of(key.view)
    placed = codes.assign(row=embedding.rows_of(codes.system, codes.code)).query("row >= 0")
    return map_patients(placed, embedding.vectors, len(key.view.judged.cohort))
