"""How well a model's risks matched what happened, and what drives them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import contents, list_datasets, sees_everyone, versions
from ckd_core.errors import Refused
from ckd_core.evaluation.comparison import LaterPeriod
from ckd_core.evaluation.performance import Performance, measure
from ckd_core.explain.cohort import SAMPLE, Drivers, cohort_drivers
from ckd_core.features.matrix import Feature
from ckd_core.models.fit import Link
from ckd_core.models.model import predict, sample_rows
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.records.dataset import Shape
from ckd_core.reports.document import Section
from ckd_core.reports.models import accuracy as analyses
from ckd_core.reports.models.evidence import Evidence
from ckd_core.scoring.care import equation_of
from ckd_core.scoring.catalogue import ModelRef, card_of, find_model, gives_only_ranges, load_model, models_for
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.populations import PastCohort
from ckd_core.scoring.view import Scoring, View, open_view
from ckd_core.statistics.arrays import FloatArray
from ckd_core.studies.horizons import Horizon
from ckd_core.tiers.policy import Cutoffs, default_cutoffs
from ckd_core.workspace.cache import cached, stored
from ckd_core.workspace.reports import read_section, write_section


def evaluation_view(actor: Actor, model: str, dataset: str | None = None) -> View:
    """The model on the named dataset, or else on the version that it was trained on."""
    if dataset is None:
        listing = find_model(actor, model)
        run = listing.recalibration or listing.run
        if run is None:
            raise Refused("An equation has no data of its own. Name a dataset with outcomes: --on DATASET.")
        return open_view(
            actor, next(each for each in versions(actor, run.dataset_name) if each.id == run.dataset_id), model
        )
    return open_view(actor, dataset, model)


def evaluate(view: View) -> dict[Horizon, Performance]:
    past = _past(view.scoring)
    return {h: measure(past.risk(h)[past.known], past.follow_up[past.known], h) for h in view.model.horizons}


def in_training_note(view: View) -> str | None:
    """None for a published equation, which learnt from nobody here."""
    if view.model.is_equation:
        return None
    if known := _past(view.scoring).in_training:
        return (
            f"{known:,} of these patients were in training. Each is scored by a copy of the model trained without them."
        )
    return "None of these patients was recognised from training."


def later_period(view: View) -> LaterPeriod | None:
    """The validation that the model's own study made on these data, if any."""
    as_trained = view.scoring.own_data and not view.model.recalibration
    return card_of(view.model.run).later if view.model.run and as_trained else None


def accuracy_sections(view: View) -> list[Section]:
    """Accuracy with intervals, calibration, and decision curves."""
    return [accuracy(view), calibration(view), decisions(view)]


def card_results(view: View, evidence: Evidence) -> list[Section]:
    """The same and the subgroups, as far as the evidence's file may show them."""
    subgroups = analyses.subgroups(evidence)
    overall, calibrated = _overall(view.scoring, evidence), analyses.calibration(evidence)
    return [overall, calibrated, _decision_curves(view.scoring, evidence, _equation_beside(view)), subgroups]


def accuracy(view: View) -> Section:
    return _accuracy(view.scoring, view.horizon)


def calibration(view: View) -> Section:
    return _calibration(view.scoring, view.horizon, current_policy(view).cutoffs)


def decisions(view: View) -> Section:
    return _decisions(view.scoring, view.horizon, current_policy(view).cutoffs, _equation_beside(view))


def against_other_models(view: View) -> Section:
    rivals = tuple(each for each in models_for(view.actor, view.dataset) if _is_rival(view, each))
    return _against(view.scoring, view.horizon, current_policy(view).cutoffs, rivals)


def why_unmeasurable(view: View) -> str | None:
    if gives_only_ranges(view.actor, view.dataset, view.model):
        return "The dataset has no urine ACR, so KFRE gives each patient a range, and no risk to check."
    return view.why_no_past


def other_datasets(view: View) -> dict[str, View]:
    """The model on each other dataset that it can score and that has its outcome, by name.

    Records give any outcome. Whether they run for long enough is known only once a cohort is built from them.
    """
    found = {}
    for dataset in list_datasets(view.actor):
        if dataset.name != view.dataset.name and not view.scoring.is_retrospective:
            with suppress(Refused):
                other = open_view(view.actor, dataset, view.model.name, view.horizon)
                has_outcome = contents(view.actor, dataset).shape is Shape.RECORDS or not other.why_no_past
                if has_outcome and not gives_only_ranges(view.actor, dataset, view.model):
                    found[dataset.name] = other
    return found


@stored(write_section, read_section)
def _accuracy(scoring: Scoring, horizon: Horizon) -> Section:
    """No cutoff changes it."""
    return _overall(scoring, _past(scoring).evidence(horizon, default_cutoffs(scoring.model.outcome, horizon, None)))


@cached
def _calibration(scoring: Scoring, horizon: Horizon, cutoffs: Cutoffs) -> Section:
    return analyses.calibration(_past(scoring).evidence(horizon, cutoffs))


@cached
def _decisions(scoring: Scoring, horizon: Horizon, cutoffs: Cutoffs, equation: ModelRef | None) -> Section:
    return _decision_curves(scoring, _past(scoring).anonymous().evidence(horizon, cutoffs), equation)


@cached
def _against(scoring: Scoring, horizon: Horizon, cutoffs: Cutoffs, rivals: tuple[ModelRef, ...]) -> Section:
    risks = {each.label: _risk_by(each, scoring, horizon) for each in rivals}
    return analyses.against(_past(scoring).evidence(horizon, cutoffs), risks)


def _overall(scoring: Scoring, evidence: Evidence) -> Section:
    past = _past(scoring)
    return analyses.overall(evidence, {each: past.risk(each)[past.known] for each in scoring.model.horizons})


def _decision_curves(scoring: Scoring, evidence: Evidence, equation: ModelRef | None) -> Section:
    rivals = {equation.label: _risk_by(equation, scoring, evidence.horizon)} if equation else {}
    return analyses.decisions(evidence, rivals, scoring.model.outcome == KIDNEY_FAILURE)


def _equation_beside(view: View) -> ModelRef | None:
    name = equation_of(view.actor, view.dataset)
    equation = find_model(view.actor, name) if name else None
    return equation if equation and _is_rival(view, equation) and not view.model.is_equation else None


def _is_rival(view: View, other: ModelRef) -> bool:
    return other.key != view.model.key and other.outcome == view.model.outcome and view.horizon in other.horizons


def _risk_by(rival: ModelRef, scoring: Scoring, horizon: Horizon) -> FloatArray:
    """Another model's risks for the patients that this one is judged on, as of the same dates; else NaN."""
    ours, keys = _past(scoring), ["patient_id", "index_date"]
    if not rival.kinds:
        return predict(load_model(rival), ours.stored.cohort()).risk(horizon)[ours.known]
    # Features made from codes exist only for the cohort of the rival's own study.
    if (theirs := replace(scoring, model=rival).past) is None:
        return np.full(len(ours.known), np.nan)
    their_rows, our_rows = map(pd.MultiIndex.from_frame, (theirs.frame(keys), ours.frame(keys, ours.known)))
    return np.asarray(np.append(theirs.risk(horizon), np.nan)[their_rows.get_indexer(our_rows)])


def _past(scoring: Scoring) -> PastCohort:
    if (past := scoring.past) is None:
        raise Refused(f"Performance cannot be measured. {scoring.why_no_past}")
    if not len(past.known):
        raise Refused("Performance cannot be measured: no patient here has both a risk and a known outcome.")
    return past


_ABOUT = TypeAdapter(tuple[tuple[Feature, ...], Link, int])


def drivers_of(view: View) -> Drivers:
    """With as much of each sampled patient's values as the actor may see."""
    found = _drivers(view.scoring)
    if sees_everyone(view.actor):
        return found
    return found.anonymised() if view.actor.may(Permission.SEE_PSEUDONYMS) else found.in_aggregate()


def _write(folder: Path, found: Drivers) -> None:
    (folder / "about.json").write_bytes(_ABOUT.dump_json((found.features, found.link, found.patients)))
    np.savez(folder / "arrays.npz", found.values, found.contributions, found.importance)


def _read(folder: Path) -> Drivers:
    features, link, patients = _ABOUT.validate_json((folder / "about.json").read_bytes())
    with np.load(folder / "arrays.npz") as arrays:
        values, contributions, importance = arrays.values()
    return Drivers(features, values, contributions, link, importance, patients)


@stored(_write, _read)
def _drivers(scoring: Scoring) -> Drivers:
    population = scoring.past or scoring.today
    return cohort_drivers(population.predictions(sample_rows(population.scored, SAMPLE)))
