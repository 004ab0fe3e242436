"""Answer a clinician who asks whether the risks can be trusted."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Permission
from ckd_core.access.datasets import contents
from ckd_core.cohorts.timing import UnmetNeed, require_tables
from ckd_core.records.baseline import KIDNEY_FAILURE
from ckd_core.reports.clinic.trust import WEAK_POINTS_READ, local_check, trust_section, weak_points
from ckd_core.reports.document import Section
from ckd_core.scoring.view import Scoring, View, visible_rows
from ckd_core.workspace.cache import cached


def why_unchecked(view: View) -> str | None:
    """Why the risks cannot be set against what happened. Dated records are judged by their tables, which is quick."""
    if not view.source.dated:
        return view.why_no_past
    try:
        require_tables(view.scoring.study, contents(view.actor, view.dataset))
    except UnmetNeed as unmet:
        return f"That needs {unmet.need}."
    return None


def in_dataset(view: View) -> Section:
    """The counts are of the patients whom the actor may see."""
    weak = _weak_points(view.scoring, view.actor.require(Permission.SEE_PATIENTS).clinics)
    checked = local_check(why_unchecked(view))
    return trust_section(view.model.is_equation, view.dataset.synthetic, checked, weak, view.model.outcome)


@cached
def _weak_points(scoring: Scoring, clinics: frozenset[str] | None) -> pd.DataFrame:
    today, rows = scoring.today, np.flatnonzero(visible_rows(scoring, clinics))
    is_kfre = scoring.model.is_equation and scoring.model.outcome == KIDNEY_FAILURE
    return weak_points(today.frame(WEAK_POINTS_READ, rows), today.not_scored(rows), scoring.source.care_day, is_kfre)
