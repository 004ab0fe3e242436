"""The patients that a model is judged by, on a map of their diagnoses."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ckd_core.access.actors import Permission
from ckd_core.charts.patient_map import PatientColouring
from ckd_core.charts.theme import BLUE, GREY, RAISES, SKY, sentence, tier_colours
from ckd_core.cohorts.cohort import Cohort
from ckd_core.embeddings.naming import code_labels
from ckd_core.errors import Refused
from ckd_core.explain.cohort import PatientMap, contrast, map_patients, names_by_patients, placed_codes
from ckd_core.reports.research.cluster_findings import marked
from ckd_core.reports.research.tables import region_profile, region_shares
from ckd_core.scoring.coded_cohorts import codes_of, require_codes
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray
from ckd_core.statistics.follow_up import Status
from ckd_core.workflows.research.cluster_outcomes import table_named
from ckd_core.workflows.research.disease_maps import MapCodes, MapView
from ckd_core.workspace.cache import stored

_FEWEST_POINTS = 10


@dataclass(frozen=True, eq=False)
class Region:
    """A region against the rest of the map. `profile` is text; the others are tables from `contrast`."""

    profile: pd.DataFrame
    clusters: pd.DataFrame
    codes: pd.DataFrame
    inside: BoolArray
    synthetic: bool

    def exported(self, shares: pd.DataFrame) -> pd.DataFrame:
        return marked(region_shares(shares, int(self.inside.sum()), int((~self.inside).sum())), self.synthetic)


def patient_map(view: View, diseases: MapView) -> PatientMap:
    view.actor.require(Permission.SEE_PSEUDONYMS)
    require_codes(view.actor, view.dataset)
    return _patient_map(view.scoring, diseases.codes)


def by_tier(view: View, points: PatientMap) -> PatientColouring:
    cutoffs, risk = current_policy(view).cutoffs, (view.past or view.today).risk(view.horizon)[points.places]
    group = np.where(np.isnan(risk), 0, cutoffs.assign(np.nan_to_num(risk)) + 1)
    return PatientColouring(("Not scored", *cutoffs.names), (GREY, *tier_colours(len(cutoffs.names))), group)


def by_outcome(view: View, points: PatientMap) -> PatientColouring:
    if view.past is None:
        raise Refused(str(view.why_no_past))
    follow_up, days = view.past.follow_up[points.places], view.horizon.days
    died = (follow_up.status == Status.DEATH) & (follow_up.days <= days)
    group = np.select([follow_up.event_by(days), died, follow_up.followed_to(days)], [3, 2, 1], 0)
    names = ("Outcome unknown", "No outcome", "Died first", sentence(view.question))
    return PatientColouring(names, (GREY, SKY, BLUE, RAISES), group)


def region(view: View, diseases: MapView, chosen: list[int]) -> Region:
    points, codes = patient_map(view, diseases), diseases.embedding.codes
    inside = np.isin(np.arange(len(points.places)), chosen)
    if min(inside.sum(), (~inside).sum()) < _FEWEST_POINTS:
        raise Refused(f"Select at least {_FEWEST_POINTS} patients, and leave as many to compare them with.")
    population = view.past or view.today
    cohort, risk = population.stored.cohort(points.places), population.risk(view.horizon)[points.places]
    question, diagnoses = view.question if view.past else None, np.bincount(points.codes.place)
    patients = np.bincount(points.codes.row, minlength=len(codes))
    named = table_named(diseases, names_by_patients(diseases.embedding, diseases.clusters, patients))
    names = list(named.sort_values("cluster")["name"])
    return Region(
        region_profile(cohort, risk, diagnoses, inside, question, view.horizon),
        contrast(points.codes, diseases.clusters - 1, names, inside),
        contrast(points.codes, np.arange(len(codes)), list(code_labels(codes)), inside),
        inside,
        view.dataset.synthetic,
    )


def _write(folder: Path, found: PatientMap) -> None:
    counts = [found.with_codes, found.without_codes]
    np.savez(folder / "map.npz", found.places, found.xy, found.codes["place"], found.codes["row"], counts)


def _read(folder: Path) -> PatientMap:
    with np.load(folder / "map.npz") as arrays:
        places, xy, place, row, counts = arrays.values()
    return PatientMap(places, xy, pd.DataFrame({"place": place, "row": row}), *counts.tolist())


@stored(_write, _read)
def _patient_map(scoring: Scoring, on_map: MapCodes) -> PatientMap:
    population, embedding = scoring.past or scoring.today, on_map.embedding
    cohort = Cohort(population.frame(["person", "index_date"] if scoring.source.dated else ["patient_id"]))
    return map_patients(placed_codes(codes_of(scoring.source, cohort), embedding), embedding.vectors, len(cohort))
