"""One typed-in patient, assessed like any other. Nothing is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ckd_core.access.actors import Actor, Permission
from ckd_core.care.assessment import Assessment
from ckd_core.clinical.results import derive_acr, derive_egfr, numbers
from ckd_core.clinical.units import PLAUSIBLE, convert, is_plausible
from ckd_core.cohorts.cohort import Cohort
from ckd_core.errors import Refused
from ckd_core.models.predictions import Predictions, predict
from ckd_core.records.baseline import VARIABLES
from ckd_core.scoring.care import with_risks
from ckd_core.scoring.catalogue import ModelRef, load_model
from ckd_core.scoring.in_service import policy_for
from ckd_core.workflows.clinic.patients import assess
from ckd_core.workspace.shelf import Artefact


@dataclass(frozen=True)
class TypedValue:
    """A value as typed; without a unit it is in the stored one."""

    value: float
    unit: str | None = None


def calculate(
    actor: Actor,
    model: ModelRef,
    entries: Mapping[str, TypedValue],
    equation: str | None,
    dataset: Artefact | None,
) -> tuple[Assessment, Predictions]:
    """`entries` are by column of `records.baseline`. Tiers are by the dataset's policy, else the default."""
    actor.require(Permission.SEE_DEMO)
    patient = _patient(entries)
    predictions = predict(load_model(model), Cohort(patient))
    facts = with_risks(patient, predictions, model, equation)
    policy_at = partial(policy_for, actor, model, dataset=dataset)
    return assess(predictions, facts, model, model.horizons[-1], policy_at, equation, None), predictions


def _patient(entries: Mapping[str, TypedValue]) -> pd.DataFrame:
    patient = pd.DataFrame({"patient_id": [""]})
    for name, entry in entries.items():
        values = np.array([float(entry.value)])
        patient[name] = convert(name, values, entry.unit) if entry.unit else values
        if not is_plausible(name, numbers(patient, name))[0]:
            variable, (low, high) = VARIABLES[name], PLAUSIBLE.get(name, (0, 1))
            raise Refused(
                f"{variable.label} must be from {low:g} to {high:g} {variable.unit}. Check the value and its unit."
            )
    if "acr_mg_g" in entries:
        patient["acr_unit"] = entries["acr_mg_g"].unit
    derive_egfr(patient)
    derive_acr(patient)
    return patient
