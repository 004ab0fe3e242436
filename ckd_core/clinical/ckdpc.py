"""The CKD Prognosis Consortium's equations for a 40% fall in eGFR (Grams 2022) and an eGFR under 60 (Nelson 2019).

Each is several sub-models. So that the terms add up, a sub-model's constant goes to the input that selects it.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from ckd_core.clinical.egfr import CREATININE_2009, CREATININE_2021
from ckd_core.clinical.plausible import plausible
from ckd_core.clinical.published import BLACK, ONLY_A_BOUND, Equation
from ckd_core.clinical.results import ACR_FLOOR_MG_G, numbers, possible_range
from ckd_core.errors import Refused
from ckd_core.statistics.arrays import BoolArray, FloatArray

# Columns: eGFR of 60 or more without diabetes, and with it; eGFR under 60 without diabetes, and with it.
_DECLINE = {
    "constant": (-4.7045, -4.2125, -3.4540, -3.2874),
    "age": (0.3690, 0.1465, -0.0796, -0.1725),
    "male": (-0.1433, -0.2481, 0.0626, -0.1452),
    "egfr": (0.0325, -0.0562, -0.1672, -0.0769),
    "acr": (0.4190, 0.4098, 0.3915, 0.4658),
    "systolic": (0.3048, 0.1518, 0.2373, 0.2068),
    "bp_drug": (0.2656, 0.2846, 0.0790, 0.1665),
    "systolic_on_drug": (-0.1140, -0.0321, -0.0214, -0.0549),
    "heart_failure": (1.0534, 0.9234, 0.4898, 0.4216),
    "coronary_disease": (0.4102, 0.2168, 0.2343, 0.2173),
    "atrial_fibrillation": (0.1140, 0.3087, 0.0739, 0.0456),
    "current_smoker": (0.3803, 0.1186, 0.2903, -0.0338),
    "former_smoker": (0.1862, 0.0777, 0.1725, 0.1386),
    "bmi": (0.0425, 0.0308, -0.0231, 0.0253),
    "hba1c": (0, 0.0987, 0, -0.0031),
    "oral_drug": (0, -0.0638, 0, -0.1232),
    "insulin": (0, 0.2359, 0, 0.0980),
}
# Columns: without diabetes; with it; and the expected log10 ACR of someone without diabetes.
_ONSET = {
    "constant": (-3.609661, -2.647004, 0.6754442),
    "age": (0.2582196, 0.1351572, 0.0222581),
    "female": (0.1821665, 0.1381975, 0.0459020),
    "black": (0.1808945, 0.0920208, -0.0340495),
    "egfr_to_90": (0.4581006, 0.3546697, 0.0085871),
    "egfr_over_90": (-0.3159218, -0.1525133, -0.0275825),
    "cardiovascular_disease": (0.1953927, 0.1870637, 0.0495695),
    "ever_smoked": (0.1213741, -0.00084, 0.0381086),
    "hypertension": (0.3543645, 0.3653268, 0.1286836),
    "bmi": (0.0630538, 0.050306, 0.0218783),
}
_ONSET_SHAPE = (1.055408, 0.9766551)
_ONSET_ACR = (0.3519087, 0.3737905)
# With diabetes, by treatment: (constant, slope on HbA1c − 7), each beside that of oral drugs alone.
_HBA1C, _ON_INSULIN, _UNTREATED = 0.0619679, (0.1078296, 0.023959), (-0.150944, 0.0398424)
_YOUNGEST, _OLDEST = 20, 80
_MAIN_INPUTS = ("age", "male", "egfr", "acr_mg_g", "diabetes")


@dataclass(frozen=True)
class CkdPc(Equation):
    """What the two CKD-PC equations share: their eGFR, their population, and their handling of missing inputs."""

    fills_gaps: bool = False
    """For checking it on past records, few of which are complete: a missing lesser input counts as its mean."""

    with_diabetes = ("hba1c_pct", "oral_diabetes_drug", "insulin")

    @property
    def main_inputs(self) -> tuple[str, ...]:
        """The inputs that a patient must have. One who lacks any of the others still gets a range."""
        return ("age", "male", "egfr")

    def fed(self, patients: pd.DataFrame) -> pd.DataFrame:
        """The patients with the eGFR to use: where it was reported as ">60" or ">90", the one from their creatinine."""
        if {"egfr_typed", "creatinine_mg_dl"} <= set(patients):
            open_ended = np.isposinf(possible_range(patients, "egfr", "egfr_typed")[1])
            computable = ~np.isnan(sum(numbers(patients, name) for name in ("creatinine_mg_dl", "age", "male")))
            if "egfr_source" in patients:
                computable &= ~patients["egfr_source"].isin(["creatinine", "cystatin"]).to_numpy(bool)
            if (taken := open_ended & computable).any():
                patients = patients.assign(**{name: patients[name].mask(taken) for name in ("egfr", "egfr_typed")})
        return super().fed(patients)

    def outside(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        """A result such as ">90" or "<15" is scored at its limit, but ">60" and "<60" say too little."""
        egfr, (least, most) = numbers(patients, "egfr"), possible_range(patients, "egfr", "egfr_typed")
        return {ONLY_A_BOUND: ((most > egfr) & (egfr < 90)) | ((least < egfr) & (egfr >= 60))}

    def lacking(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        filled = [name for name in self.inputs if self.fills_gaps and name not in _MAIN_INPUTS]
        return super().lacking(patients) | dict.fromkeys(filled, np.zeros(len(patients), dtype=bool))

    def _values(self, patients: pd.DataFrame, name: str) -> FloatArray:
        values = numbers(patients, name)
        if not self.fills_gaps or name in _MAIN_INPUTS:
            return values
        might_be = plausible(name, patients)
        return np.where(np.isnan(values), np.dot(might_be.weights, np.array(might_be.values)), values)

    def _check_horizon(self, horizon_months: int) -> None:
        if horizon_months not in self.horizon_months:
            raise Refused(f"{self.name} gives a risk at {self.horizon_months[0] // 12} years only.")


@dataclass(frozen=True)
class Decline(CkdPc):
    """The chance of a 40% fall in eGFR, or of kidney failure, within 3 years.

    Risk = 1 / (1 + exp(−Σ β × term)), with four sets of β: by diabetes, and by whether eGFR is under 60 (Grams 2022).
    At an eGFR of exactly 60, the risk is the mean of the two that meet there.
    """

    outcome = "a 40% fall in eGFR or kidney failure"
    horizon_months = (36,)
    link = "logit"

    @property
    def name(self) -> str:
        return "ckdpc-decline"

    @property
    def label(self) -> str:
        return "CKD-PC 40% decline"

    def intercept(self, horizon_months: int) -> float:
        self._check_horizon(horizon_months)
        return _DECLINE["constant"][0]

    def outside(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        age = np.floor(numbers(patients, "age"))
        by_age = {f"The equation is for ages {_YOUNGEST} to {_OLDEST}": (age < _YOUNGEST) | (age > _OLDEST)}
        return super().outside(patients) | by_age

    def terms(self, patients: pd.DataFrame) -> FloatArray:
        egfr = numbers(patients, "egfr")
        terms = self._terms(patients, egfr < 60)
        if len(rows := np.flatnonzero(egfr == 60)):
            intercept = _DECLINE["constant"][0]
            both = np.stack([terms[rows], self._terms(patients.iloc[rows], np.ones(len(rows), dtype=bool))])
            risk = (1 / (1 + np.exp(-intercept - both.sum(axis=2)))).mean(axis=0)
            terms[rows] = both.mean(axis=0)
            # The mean of two risks is not quite the risk at their mean log odds.
            terms[rows, self.inputs.index("egfr")] += np.log(risk / (1 - risk)) - intercept - terms[rows].sum(axis=1)
        return terms

    def _terms(self, patients: pd.DataFrame, under_60: BoolArray) -> FloatArray:
        x = partial(self._values, patients)
        diabetic, smoking = x("diabetes") == 1, x("smoking")
        column = 2 * under_60 + diabetic
        beta = {name: np.take(values, column) for name, values in _DECLINE.items()}
        without_diabetes = np.take(_DECLINE["constant"], 2 * under_60)
        by_sub_model = without_diabetes - _DECLINE["constant"][0]
        by_input = {
            "age": beta["age"] * (x("age") - 60) / 10,
            "male": beta["male"] * (x("male") - 0.5),
            "egfr": by_sub_model + beta["egfr"] * (x("egfr") - np.where(under_60, 45, 85)) / 5,
            "acr_mg_g": beta["acr"] * np.log(np.maximum(x("acr_mg_g"), ACR_FLOOR_MG_G) / 10),
            "diabetes": (beta["constant"] - without_diabetes) * x("diabetes"),
            "systolic_bp": (beta["systolic"] + beta["systolic_on_drug"] * x("bp_drug")) * (x("systolic_bp") - 130) / 20,
            "bp_drug": beta["bp_drug"] * x("bp_drug"),
            "heart_failure": beta["heart_failure"] * (x("heart_failure") - 0.05),
            "coronary_disease": beta["coronary_disease"] * (x("coronary_disease") - 0.15),
            "atrial_fibrillation": beta["atrial_fibrillation"] * x("atrial_fibrillation"),
            "smoking": np.where(smoking == 2, beta["current_smoker"], beta["former_smoker"] * smoking),
            "bmi": beta["bmi"] * (x("bmi") - 30) / 5,
            "hba1c_pct": np.where(diabetic, beta["hba1c"] * (x("hba1c_pct") - 7), 0),
            "oral_diabetes_drug": np.where(diabetic, beta["oral_drug"] * x("oral_diabetes_drug"), 0),
            "insulin": np.where(diabetic, beta["insulin"] * x("insulin"), 0),
        }
        return np.column_stack([by_input[name] for name in self.inputs])


@dataclass(frozen=True)
class Onset(CkdPc):
    """The chance of an eGFR under 60 within 5 years. That is any such result, confirmed or not, so it is not CKD.

    Risk = 1 − exp(−5 ^ shape × exp(Σ β × term)), with one shape and set of β for diabetes and one without (Nelson
    2019).
    """

    outcome = "an eGFR under 60"
    horizon_months = (60,)
    link = "cloglog"

    @property
    def name(self) -> str:
        return "ckdpc-onset"

    @property
    def label(self) -> str:
        return f"CKD-PC onset, {'with' if self.uses_race else 'without'} its race term"

    def fed(self, patients: pd.DataFrame) -> pd.DataFrame:
        """As for any CKD-PC equation, with heart failure and coronary disease counted as cardiovascular disease."""
        implied = (numbers(patients, "heart_failure") == 1) | (numbers(patients, "coronary_disease") == 1)
        disease = np.where(implied, 1, numbers(patients, "cardiovascular_disease"))
        return super().fed(patients.assign(cardiovascular_disease=disease))

    def intercept(self, horizon_months: int) -> float:
        self._check_horizon(horizon_months)
        return _onset_constant(0)

    def outside(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        most = possible_range(patients, "egfr", "egfr_typed")[1]
        return super().outside(patients) | {"eGFR is already under 60": most < 60}

    def required(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        """As for any equation, except that oral diabetes drugs do not matter for a patient on insulin."""
        needed = super().required(patients)
        return needed | {"oral_diabetes_drug": needed["oral_diabetes_drug"] & (numbers(patients, "insulin") != 1)}

    def lacking(self, patients: pd.DataFrame) -> dict[str, BoolArray]:
        return super().lacking(patients) | {"acr_mg_g": np.zeros(len(patients), dtype=bool)}

    def assumed(self, patients: pd.DataFrame) -> pd.Series:
        said = ["No urine ACR: taken as usual for such a patient", "No urine ACR: taken as 10 mg/g (1.1 mg/mmol)"]
        by_patient = np.array(said, object).take(numbers(patients, "diabetes") == 1)
        return pd.Series(np.where(np.isnan(numbers(patients, "acr_mg_g")), by_patient, None), patients.index, object)

    def terms(self, patients: pd.DataFrame) -> FloatArray:
        x = partial(self._values, patients)
        diabetic, insulin, hba1c = x("diabetes") == 1, x("insulin"), x("hba1c_pct") - 7
        values = {
            "age": x("age") / 5 - 11,
            "female": 1 - x("male"),
            "black": x(BLACK) if self.uses_race else np.zeros(len(patients)),
            "egfr_to_90": 15 - np.minimum(x("egfr"), 90) / 5,
            "egfr_over_90": np.maximum(x("egfr") - 90, 0) / 5,
            "cardiovascular_disease": x("cardiovascular_disease"),
            "ever_smoked": np.minimum(x("smoking"), 1),
            "hypertension": x("hypertension"),
            "bmi": x("bmi") / 5 - 5.4,
        }
        own = {name: np.take(_ONSET[name], diabetic) * value for name, value in values.items()}
        usual_acr = _ONSET["constant"][2] + sum(_ONSET[name][2] * value for name, value in values.items())
        acr = np.log10(np.maximum(x("acr_mg_g"), ACR_FLOOR_MG_G))
        untreated = np.where(insulin == 1, 0, 1 - x("oral_diabetes_drug"))
        slope = _HBA1C + _ON_INSULIN[1] * insulin + _UNTREATED[1] * untreated
        by_input = own | {
            "male": own["female"],
            "egfr": own["egfr_to_90"] + own["egfr_over_90"],
            "smoking": own["ever_smoked"],
            "acr_mg_g": np.where(
                np.isnan(acr), 0, np.take(_ONSET_ACR, diabetic) * (acr - np.where(diabetic, 1, usual_acr))
            ),
            "diabetes": (_onset_constant(1) - _onset_constant(0)) * x("diabetes"),
            "hba1c_pct": np.where(diabetic, slope * hba1c, 0),
            "oral_diabetes_drug": np.where(diabetic, _UNTREATED[0] * untreated, 0),
            "insulin": np.where(diabetic, _ON_INSULIN[0] * insulin, 0),
        }
        return np.column_stack([by_input[name] for name in self.inputs])


def _onset_constant(column: int) -> float:
    """The log of the cumulative hazard at five years."""
    return _ONSET["constant"][column] + _ONSET_SHAPE[column] * math.log(5)


_IN_BOTH = (*_MAIN_INPUTS, *CkdPc.with_diabetes, "smoking", "bmi")
DECLINE = Decline(
    (*_IN_BOTH, "systolic_bp", "bp_drug", "heart_failure", "coronary_disease", "atrial_fibrillation"), CREATININE_2021
)
ONSET = Onset((*_IN_BOTH, "hypertension", "cardiovascular_disease"), CREATININE_2009)
"""It scores everyone as the published equation scores someone who is not Black."""
ONSET_WITH_RACE = replace(ONSET, inputs=(*ONSET.inputs, BLACK))
