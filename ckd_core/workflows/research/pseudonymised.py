"""A cohort for analysis elsewhere: one row a patient, with no name, real id, place or exact date."""

import numpy as np
import pandas as pd

from ckd_core.access.actors import Permission
from ckd_core.records.baseline import OLDEST_SHOWN_AGE, VARIABLES
from ckd_core.reports.downloads import TableFile, cohort_file
from ckd_core.scoring.care import shows_si_units
from ckd_core.scoring.view import View
from ckd_core.statistics.follow_up import Status
from ckd_core.studies.horizons import DAYS_PER_MONTH
from ckd_core.workspace.pseudonyms import pseudonyms


def pseudonymised_cohort(view: View) -> pd.DataFrame:
    """The patients that the model is judged by, with their held-out risks, in the order of their pseudonyms.

    Only recognised clinical columns are given, since any other could hold a name or an id.
    """
    view.actor.require(Permission.SEE_PSEUDONYMS)
    view.actor.require(Permission.EXPORT)
    population = view.scoring.past or view.scoring.today
    cohort = population.stored.cohort()
    patients = cohort.patients
    table = patients.filter(VARIABLES).copy()
    table.insert(
        0, "pseudonym", pseudonyms(view.actor.workspace.database, view.dataset.name, "research", patients["patient_id"])
    )
    if "age" in table:
        table["age"] = np.floor(table["age"].clip(upper=OLDEST_SHOWN_AGE))
    if "index_date" in patients:
        table["index_year"] = patients["index_date"].dt.year
    if (follow_up := cohort.follow_up) is not None:
        known = cohort.followed
        # With one index date for everyone, days of follow-up would be the date of an outcome or a death.
        table["followup_months"] = np.ceil(follow_up.days / DAYS_PER_MONTH) if follow_up.timed else np.nan
        table["event"] = np.where(known, follow_up.status == Status.EVENT, np.nan)
        table["death"] = np.where(known & follow_up.deaths_known, follow_up.status == Status.DEATH, np.nan)
    risks = {f"risk_{horizon.key}": population.risk(horizon) for horizon in view.model.horizons}
    table = table.assign(**risks, **({"synthetic": True} if view.dataset.synthetic else {}))
    if population is view.scoring.past and "outside_study" in patients:
        table = table[patients["outside_study"].isna()]
    return table.sort_values("pseudonym", ignore_index=True)


def pseudonymised_file(view: View) -> TableFile:
    """`pseudonymised_cohort`, in the site's units."""
    model, si = view.model, shows_si_units(view.actor, view.dataset)
    return cohort_file(pseudonymised_cohort(view), model.outcome, model.label, model.horizons, si)
