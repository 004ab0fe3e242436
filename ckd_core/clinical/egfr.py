"""The CKD-EPI equations for eGFR, in mL/min/1.73 m², each without a race term and each as NumPy and as SQL.

Levey 2009 and Inker 2021 from creatinine; Inker 2012 and 2021 from cystatin C, alone or with creatinine.
"""

from dataclasses import dataclass

import numpy as np

from ckd_core.clinical.units import PLAUSIBLE
from ckd_core.statistics.arrays import FloatArray

ADULT_AGE = 18


@dataclass(frozen=True)
class Marker:
    """The factor (result ÷ knot) ^ exponent, whose exponent changes at the knot. Each pair is (female, male)."""

    knot: tuple[float, float]
    below: tuple[float, float]
    above: float

    def factor(self, result: FloatArray, male: FloatArray) -> FloatArray:
        ratio = np.where(result > 0, result, np.nan) / _by_sex(male, *self.knot)
        return np.asarray(ratio ** np.where(ratio < 1, _by_sex(male, *self.below), self.above))

    def sql(self, result: str, male: str) -> str:
        ratio = f"CAST({result} AS DOUBLE) / {_by_sex_sql(male, *self.knot)}"
        return f"power({ratio}, CASE WHEN {ratio} < 1 THEN {_by_sex_sql(male, *self.below)} ELSE {self.above} END)"


@dataclass(frozen=True)
class CkdEpi:
    """Estimated glomerular filtration rate: how much blood the kidneys filter. Lower is worse.

    eGFR = scale × each marker's factor × per_year ^ age × if_female, kept within the plausible range.

    A child, or anyone who lacks an input that the equation uses, gets no figure. `male` is 1 or 0.
    """

    label: str
    scale: float
    per_year: float
    if_female: float
    creatinine: Marker | None = None
    cystatin: Marker | None = None

    def __call__(
        self,
        *,
        creatinine_mg_dl: FloatArray | None = None,
        cystatin_mg_l: FloatArray | None = None,
        age: FloatArray,
        male: FloatArray,
    ) -> FloatArray:
        egfr: FloatArray = np.asarray(self.scale, dtype=float)
        for marker, result in ((self.creatinine, creatinine_mg_dl), (self.cystatin, cystatin_mg_l)):
            if marker:
                egfr = egfr * (np.nan if result is None else marker.factor(result, male))
        egfr = egfr * self.per_year**age * _by_sex(male, self.if_female, 1)
        return np.where(age >= ADULT_AGE, np.clip(egfr, *PLAUSIBLE["egfr"]), np.nan)

    def sql(self, *, creatinine: str = "NULL", cystatin: str = "NULL", age: str, male: str) -> str:
        """The same formula over SQL expressions, with creatinine in mg/dL and cystatin C in mg/L."""
        factors = [str(self.scale)]
        # least and greatest pass over a NULL, so every input is tested first.
        known = [f"({age}) >= {ADULT_AGE}", f"({male}) IN (0, 1)"]
        for marker, result in ((self.creatinine, creatinine), (self.cystatin, cystatin)):
            if marker:
                factors.append(marker.sql(result, male))
                known.append(f"({result}) > 0")
        factors += [f"power({self.per_year}, {age})", _by_sex_sql(male, self.if_female, 1)]
        low, high = PLAUSIBLE["egfr"]
        return f"(CASE WHEN {' AND '.join(known)} THEN least(greatest({' * '.join(factors)}, {low}), {high}) END)"


def _by_sex(male: FloatArray, for_female: float, for_male: float) -> FloatArray:
    return np.where(male == 1, for_male, np.where(male == 0, for_female, np.nan))


def _by_sex_sql(male: str, for_female: float, for_male: float) -> str:
    return (
        str(for_male) if for_female == for_male else f"(CASE WHEN ({male}) = 1 THEN {for_male} ELSE {for_female} END)"
    )


def _creatinine(below_female: float, below_male: float, above: float) -> Marker:
    return Marker((0.7, 0.9), (below_female, below_male), above)


def _cystatin(below: float, above: float) -> Marker:
    return Marker((0.8, 0.8), (below, below), above)


CREATININE_2009 = CkdEpi("CKD-EPI 2009", 141, 0.993, 1.018, _creatinine(-0.329, -0.411, -1.209))
CREATININE_2021 = CkdEpi("CKD-EPI 2021", 142, 0.9938, 1.012, _creatinine(-0.241, -0.302, -1.2))
CYSTATIN_2012 = CkdEpi("CKD-EPI 2012 cystatin C", 133, 0.996, 0.932, cystatin=_cystatin(-0.499, -1.328))
COMBINED_2012 = CkdEpi(
    "CKD-EPI 2012 creatinine and cystatin C",
    135,
    0.995,
    0.969,
    _creatinine(-0.248, -0.207, -0.601),
    _cystatin(-0.375, -0.711),
)
COMBINED_2021 = CkdEpi(
    "CKD-EPI 2021 creatinine and cystatin C",
    135,
    0.9961,
    0.963,
    _creatinine(-0.219, -0.144, -0.544),
    _cystatin(-0.323, -0.778),
)
CREATININE_EQUATIONS = {equation.label: equation for equation in (CREATININE_2009, CREATININE_2021)}


@dataclass(frozen=True)
class EgfrEquations:
    creatinine: CkdEpi
    cystatin: CkdEpi
    combined: CkdEpi


def equations_of(region: str | None) -> EgfrEquations:
    """NICE NG203 and the UK Kidney Association keep to the 2009 equation; everywhere else uses that of 2021."""
    if region == "uk":
        return EgfrEquations(CREATININE_2009, CYSTATIN_2012, COMBINED_2012)
    return EgfrEquations(CREATININE_2021, CYSTATIN_2012, COMBINED_2021)
