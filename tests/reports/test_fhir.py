"""Validated by fhircraft's models, which are generated from HL7's R4 (4.0.1) definitions, invariants included."""

import json
from datetime import date
from math import nan

import pytest
from fhircraft.fhir.resources.datatypes.R4.core import RiskAssessment
from pydantic import ValidationError

from ckd_core.errors import Refused
from ckd_core.reports.clinic.summary import OutcomeEstimate, risk_assessment
from ckd_core.studies.horizons import FIVE_YEARS, OVERALL, TWO_YEARS
from ckd_core.workflows.clinic.patients import fhir
from tests.care.clinics import clinic_of

ID = 'Zoë / 7 "x"'


def exported(risks, synthetic=True, rationale="Low eGFR"):
    tiers, on = {FIVE_YEARS: "High"}, date(2020, 2, 29)
    estimate = OutcomeEstimate("Kidney failure", risks, tiers, "KFRE", rationale)
    return json.loads(risk_assessment(ID, [estimate], on, synthetic))


@pytest.mark.parametrize("risks", [{FIVE_YEARS: 1.0, TWO_YEARS: 0.0}, {OVERALL: 1e-7}])
@pytest.mark.parametrize(("synthetic", "rationale"), [(True, "Low eGFR"), (False, "")])
def test_the_export_is_valid_r4(risks, synthetic, rationale):
    resource = exported(risks, synthetic, rationale)
    assert RiskAssessment.model_validate(resource).subject.identifier.value == ID
    assert ("meta" in resource) == synthetic


@pytest.mark.parametrize(
    "breaking",
    [
        lambda resource: resource["prediction"][0].update(probabilityDecimal=100.5),
        lambda resource: resource.update(occurrenceDateTime="29/02/2020"),
        lambda resource: resource.update(risk=3),
        lambda resource: resource.pop("subject"),
    ],
    ids=["over 100", "bad date", "unknown element", "no subject"],
)
def test_a_broken_resource_fails(breaking):
    resource = exported({FIVE_YEARS: 0.12})
    breaking(resource)
    with pytest.raises(ValidationError):
        RiskAssessment.model_validate(resource)


def test_a_risk_is_a_percentage_over_its_period():
    (prediction,) = exported({FIVE_YEARS: 0.123, TWO_YEARS: nan})["prediction"]
    assert prediction["probabilityDecimal"] == 12.3
    assert prediction["whenPeriod"] == {"start": "2020-02-29", "end": "2025-02-28"}
    assert prediction["qualitativeRisk"] == {"text": "High"}


def test_a_yes_or_no_outcome_has_no_period():
    assert "whenPeriod" not in exported({OVERALL: 0.2})["prediction"][0]


def test_an_unscored_patient_is_refused(tmp_path, workspace_folder):
    (tmp_path / "list.csv").write_text("patient_id,age,sex,egfr,acr_mg_g\nscored,60,M,25,300\nunscored,60,M,25,\n")
    clinic = clinic_of(workspace_folder, [tmp_path / "list.csv"], "uk")
    assert json.loads(fhir(clinic, "scored"))["prediction"]
    with pytest.raises(Refused, match="not scored"):
        fhir(clinic, "unscored")
