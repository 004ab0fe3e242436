"""What all published risk equations share: the eGFR that they are fed, and who gets a number."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ckd_core.clinical.egfr import ADULT_AGE, CYSTATIN_2012, CkdEpi
from ckd_core.clinical.plausible import CONTEXT
from ckd_core.clinical.results import MARKERS, numbers
from ckd_core.records.baseline import VARIABLES
from ckd_core.statistics.arrays import BoolArray, FloatArray

ONLY_A_BOUND = "eGFR is given only as a bound"
BLACK = "black"
"""The one input that is no variable of a baseline table: it is derived from `race`."""
FED_FROM = (
    *("egfr_typed", "egfr_source", "egfr_equation", "egfr_date", "heart_failure", "coronary_disease", *MARKERS),
    *(column for marker in MARKERS.values() for column in (f"{marker}_date", f"age_at_{marker}")),
)
"""The columns that any equation's `fed` reads, besides its inputs, age and sex."""
MISSING = "Missing "
"""How the reason begins for a patient who is in the population but lacks inputs."""


@dataclass(frozen=True)
class Equation(ABC):
    """A published risk equation, of the form link(risk) = the intercept + one term for each input."""

    inputs: tuple[str, ...]
    from_creatinine: CkdEpi

    outcome: ClassVar[str]
    horizon_months: ClassVar[tuple[int, ...]]
    link: ClassVar[Literal["logit", "cloglog"]]
    with_diabetes: ClassVar[tuple[str, ...]] = ()
    """The inputs that count only for a patient who has diabetes."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def label(self) -> str: ...

    @abstractmethod
    def terms(self, patients: pd.DataFrame) -> FloatArray:
        """Each input's term, with a row for each patient and a column for each input. Pass the result of `fed`."""

    @abstractmethod
    def intercept(self, horizon_months: int) -> float:
        """The intercept at this horizon. It refuses a horizon that was not published."""

    @abstractmethod
    def outside(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        """For each reason, the adults whom it puts outside the population. The last that applies is shown."""

    @property
    def uses_race(self) -> bool:
        return BLACK in self.inputs

    @property
    def main_inputs(self) -> tuple[str, ...]:
        """The essential inputs. A patient who lacks one is told only of that, and not of any other missing input."""
        return self.inputs

    @property
    def columns_needed(self) -> tuple[str, ...]:
        """The inputs that a dataset must have for the equation to be offered. With no ACR at all, it gives ranges."""
        return tuple(name for name in self.main_inputs if name != "acr_mg_g")

    @property
    def columns_read(self) -> tuple[str, ...]:
        """Every column that the equation's risks and their ranges can depend on."""
        of_egfr = (*MARKERS, *(f"age_at_{marker}" for marker in MARKERS.values()), "egfr_source", "egfr_typed")
        implying = ("heart_failure", "coronary_disease")
        return tuple(dict.fromkeys((*self.inputs, *of_egfr, *implying, *CONTEXT, "on_krt", "unusable_reason")))

    def fed(self, patients: pd.DataFrame) -> pd.DataFrame:
        """The patients with the `egfr` that it takes, and its `egfr_source`, `egfr_equation` and `egfr_date`.

        A supplied eGFR is taken as given. Any other is from creatinine by its own equation, else from cystatin C.
        """
        if not MARKERS.keys() & set(patients):
            return patients
        fed, egfr = patients.copy(deep=False), numbers(patients, "egfr").copy()
        source, label = _texts(patients, "egfr_source"), _texts(patients, "egfr_equation")
        for (column, marker), equation in zip(MARKERS.items(), (self.from_creatinine, CYSTATIN_2012), strict=True):
            if column not in patients:
                continue
            result, then = numbers(patients, column), numbers(patients, f"age_at_{marker}")
            age = np.where(np.isnan(then), numbers(patients, "age"), then)
            computed = equation(**{column: result}, age=age, male=numbers(patients, "male"))
            # One from cystatin C is the same for every form, and may be the laboratory's own.
            wanted = np.isnan(egfr) | (source == marker) if equation.creatinine else np.isnan(egfr)
            taken = wanted & ~np.isnan(computed)
            egfr[taken], source[taken], label[taken] = computed[taken], marker, equation.label
            if f"{marker}_date" in patients:
                fed["egfr_date"] = patients[f"{marker}_date"].where(taken, fed.get("egfr_date"))
        if "egfr_typed" in patients:
            typed = _texts(patients, "egfr_typed")
            for row in np.flatnonzero(pd.notna(label) & pd.notna(typed)):
                typed[row] = f"{typed[row][0]}{egfr[row]:g}"
            fed["egfr_typed"] = typed
        fed["egfr"], fed["egfr_source"], fed["egfr_equation"] = egfr, source, label
        return fed

    def required(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        """For each input, the patients whose risk depends on it, or may if they prove to have diabetes."""
        everyone, perhaps = np.ones(len(patients), dtype=bool), numbers(patients, "diabetes") != 0
        return {name: perhaps if name in self.with_diabetes else everyone for name in self.inputs}

    def lacking(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        """For each input, the patients who get no risk because it is missing. Pass the result of `fed`."""
        return {name: needed & np.isnan(numbers(patients, name)) for name, needed in self.required(patients).items()}

    def assumed(self, patients: pd.DataFrame) -> pd.Series | None:
        """For each patient, a note of any value that the authors assume for a missing result. None if they never do."""
        return None

    def risk(self, patients: pd.DataFrame, horizon_months: int) -> FloatArray:
        """Each patient's risk by the horizon, from 0 to 1. NaN for exactly those for whom `why_not` has a reason."""
        patients = self.fed(patients)
        ratio = np.exp(self.intercept(horizon_months) + self.terms(patients).sum(axis=1))
        excluded = [*self._excluded(patients).values(), *self.lacking(patients).values(), _unusable(patients)]
        # The gravest cases would round to 1, which claims a certainty and has no cloglog.
        risk = np.minimum(ratio / (1 + ratio) if self.link == "logit" else -np.expm1(-ratio), np.nextafter(1, 0))
        return np.where(np.any(excluded, axis=0), np.nan, risk)

    def why_not(self, patients: pd.DataFrame) -> pd.Series:
        """Why each patient gets no number, or None for those who get one."""
        patients = self.fed(patients)
        lacking = self.lacking(patients)
        basic = np.any([lacking[name] for name in self.main_inputs], axis=0)
        lacking = {name: lacks if name in self.main_inputs else lacks & ~basic for name, lacks in lacking.items()}
        places, patterns = pd.factorize(np.asarray(sum(lacking[name] << bit for bit, name in enumerate(self.inputs))))
        reasons = np.array([self._missing(bits) for bits in patterns], object)[places]
        # These overwrite a missing input, since supplying it would still give no number.
        for reason, applies in self._excluded(patients).items():
            reasons[applies] = reason
        if (unusable := _unusable(patients)).any():
            reasons[unusable] = patients["unusable_reason"].to_numpy()[unusable]
        return pd.Series(reasons, index=patients.index, dtype=object)

    def _excluded(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        return self.outside(patients) | {
            "Under 18": numbers(patients, "age") < ADULT_AGE,
            "On dialysis or has a transplant": numbers(patients, "on_krt") == 1,
        }

    def _missing(self, bits: int) -> str | None:
        names = (name for bit, name in enumerate(self.inputs) if bits >> bit & 1)
        labels = ["Race" if name == BLACK else VARIABLES[name].label for name in names]
        return MISSING + ", ".join(map(_mid_sentence, labels)) if labels else None


def _mid_sentence(label: str) -> str:
    if label.startswith("On "):
        return f"use of {label.removeprefix('On ')}"
    return label[0].lower() + label[1:] if label.split()[0].istitle() else label


def _texts(patients: pd.DataFrame, column: str) -> NDArray[np.object_]:
    if column not in patients:
        return np.full(len(patients), None, dtype=object)
    return np.asarray(patients[column].to_numpy(dtype=object, na_value=None, copy=True))


def _unusable(patients: pd.DataFrame) -> BoolArray:
    if "unusable_reason" not in patients:
        return np.zeros(len(patients), dtype=bool)
    return np.asarray(patients["unusable_reason"].notna())
