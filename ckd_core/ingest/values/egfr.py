"""The eGFR that an import computes from a creatinine, in a baseline table or among lab results."""

import numpy as np

from ckd_core.clinical.egfr import ckd_epi_2021
from ckd_core.clinical.units import PLAUSIBLE
from ckd_core.ingest.ledger import Ledger
from ckd_core.statistics.arrays import FloatArray

ADULT_AGE = 18
# CKD-EPI 2009 reads about 6% under 2021, which is no cause for remark.
_DISAGREEMENT = 0.12


def egfr_from_creatinine(creatinine_mg_dl: FloatArray, age: FloatArray, male: FloatArray) -> FloatArray:
    """CKD-EPI 2021, within the range that a supplied eGFR must lie in; NaN for a child."""
    return np.where(age >= ADULT_AGE, np.clip(ckd_epi_2021(creatinine_mg_dl, age, male), *PLAUSIBLE["egfr"]), np.nan)


def note_disagreement(median_ratio: float, ledger: Ledger) -> None:
    """Say so if supplied eGFRs stand well apart from those that their creatinines give."""
    if abs(gap := median_ratio - 1) > _DISAGREEMENT:
        ledger.note(
            f"The supplied eGFR is a median {abs(gap):.0%} {'above' if gap > 0 else 'below'} CKD-EPI 2021 "
            "from the creatinine. The supplied eGFR is used; check its equation and the coding of sex."
        )
