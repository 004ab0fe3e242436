"""What closing the treatment gaps would prevent, in all and by practice."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor
from ckd_core.care.findings import Findings
from ckd_core.clinical.treatments import TRIAL_RESULTS
from ckd_core.errors import Refused
from ckd_core.planning.forecast import CLINIC, groups_of
from ckd_core.planning.prevention import ELIGIBILITY_READS, GAP_RULES, Prevented, Prevention, applicable, benefits
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.disclosure import EXACT, Disclosure
from ckd_core.reports.document import Note, Section
from ckd_core.reports.population import prevention as words
from ckd_core.scoring.care import Care, open_clinic, scored_rows
from ckd_core.scoring.view import Scoring, View
from ckd_core.statistics.arrays import BoolArray
from ckd_core.studies.horizons import OVERALL, Horizon
from ckd_core.workflows.population.forecasting import TRAITS, counted, mortality_of
from ckd_core.workspace.cache import cached
from ckd_core.workspace.cohorts import as_frame
from ckd_core.workspace.shelf import Artefact


def prevention_of(view: View) -> Prevention:
    """For the view's outcome and horizon. The refusal says what is missing."""
    if view.horizon == OVERALL or all(each.outcome != view.model.outcome for each in TRIAL_RESULTS):
        raise Refused(f"No trial here gives a drug's effect on {view.question}.")
    care = open_clinic(view.actor, view.dataset).care
    if not {"acei_arb", *GAP_RULES} & set(care.state.column_names):
        raise Refused("These data do not say which drugs patients take. Import them again with prescriptions.")
    return _prevention(care, view.scoring, view.horizon)


def prevented_among(view: View, chosen: BoolArray) -> Prevented:
    """`chosen` follows the view's patients of today."""
    found = prevention_of(view).benefits
    return found.among(chosen[scored_rows(view.scoring)[found.rows]])


def prevention_section(
    actor: Actor, dataset: Artefact, view: View | None = None, disclosure: Disclosure = EXACT
) -> Section:
    """Of kidney failure: by the view, if that is its outcome, and otherwise by the model in service."""
    clinic = open_clinic(actor, dataset, view if view and view.model.outcome == KIDNEY_FAILURE else None)
    try:
        if clinic.view is None:
            raise Refused("No model of kidney failure is in service for these data.")
        found = prevention_of(clinic.view)
    except Refused as refusal:
        return Section(words.TITLE, [Note(f"What treatment would prevent cannot be estimated. {refusal}")])
    hidden: set[str | None] = set()
    if disclosure.exported:
        patients = as_frame(clinic.care.state, found.benefits.rows, ["patient_id"])
        hidden = words.withheld(found, disclosure.among(patients), _forecast_for(clinic.view))
    return words.prevention_section(found, dataset.synthetic, disclosure.exported, hidden)


def _forecast_for(view: View) -> pd.Series:
    rows = np.flatnonzero(counted(view.scoring))
    groups = groups_of(view.today.frame(["clinic"], rows))
    return groups[CLINIC].value_counts() if CLINIC in groups else pd.Series([len(rows)])


@cached
def _prevention(care: Care, scoring: Scoring, horizon: Horizon) -> Prevention:
    has_gap = np.any([care.column(f"rule:{rule}") for rule in GAP_RULES], axis=0)
    risks = {each: care.risk(scoring, each) for each in scoring.model.horizons if each <= horizon}
    rows = np.flatnonzero(has_gap & ~np.isnan(risks[horizon]))
    patients = Findings(as_frame(care.state, rows, dict.fromkeys([*ELIGIBILITY_READS, *TRAITS])), care.region)
    is_open = {rule: care.column(f"rule:{rule}")[rows] for rule in GAP_RULES}
    applying = [each for each in applicable(patients, scoring.model.outcome, is_open) if each[0].drug.rule]
    mortality = mortality_of(scoring, care.region)
    found = benefits(patients, applying, {each: risk[rows] for each, risk in risks.items()}, mortality)
    groups = groups_of(as_frame(care.state, found.rows, ["clinic"]))
    return Prevention(
        scoring.model.outcome,
        horizon,
        scoring.model.label,
        found,
        pd.Categorical(groups[CLINIC]) if CLINIC in groups else None,
        uncounted=int(has_gap.sum()) - len(found.rows),
        allows_for_death=mortality is not None,
        is_history=care.source.care_day is None,
    )
