"""The two definitions of `population-onset`: CKD by codes or results, and the paper's first code."""

import pandas as pd
import pytest

from ckd_core.access.actors import owner
from ckd_core.cohorts.source import Source
from ckd_core.scoring.in_service import current_policy, views_in_service
from ckd_core.scoring.view import open_view
from ckd_core.studies.files import load_study
from ckd_core.studies.study import validated
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.models.service import serve
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population.cutoffs import publish_policy
from tests.cohorts.built import follow_up_of
from tests.cohorts.whole import past_cohort, todays_cohort
from tests.record_tables import INDEX, Diagnosis, Encounter, Lab, day, egfr, imported

DEFAULT, PAPER = (load_study("population-onset", arm) for arm in (None, "codes-only"))
HAS_CKD, LOW_EGFR = "Already on record: CKD by codes or results", "An outpatient eGFR has already been under 60"
RELEASED = validated(
    {
        "name": "population-onset",
        "horizons": ["1y"],
        "learners": ["ridge"],
        "population": {
            "exclude": [
                {"label": "CKD or ESRD flag in a yearly summary", "any": ["ckd-flag", "esrd-flag"]},
                {"label": "Earlier ESRD, dialysis or transplant", "any": ["esrd", "dialysis", "transplant"]},
            ]
        },
        "outcome": {"name": "CKD onset", "any": ["ckd"]},
        "features": {"blocks": ["demographics", "clinical"]},
    }
)
"""The preset's question as the first release stored it, with a quicker learner and fewer features."""


def albuminuria(patient, *offsets):
    return [Lab(patient, day(offset), "ACR", 80, "mg/g") for offset in offsets]


ROWS = [
    Diagnosis("coded", day(-10), "N18.3"),
    Diagnosis("coded later", day(40), "N18.3"),
    *(egfr("uncoded stage 4", offset, 22) for offset in (-200, -10)),
    Diagnosis("uncoded stage 4", day(30), "N18.4"),
    egfr("low once", -10, 59),
    egfr("at 60", -10, 60),
    Encounter("low in hospital", "stay", day(-30), day(-20), "inpatient"),
    egfr("low in hospital", -25, 22),
    *albuminuria("albuminuria", -200, -10),
    *albuminuria("albuminuria later", 10, 110),
    *(egfr("falls", offset, 50) for offset in (20, 120)),
    *(egfr("dips", offset, value) for offset, value in ((20, 50), (120, 70))),
]
ROWS += [Diagnosis(patient, day(-400), "J06.9") for patient in sorted({row.patient_id for row in ROWS})]


def cohorts_of(dataset, study):
    """Who is eligible, with the day of any outcome; and why each of today's patients is not."""
    with Source(dataset, day(400)) as source:
        ends = follow_up_of(past_cohort(source, study.on(INDEX)))
        today = todays_cohort(source, study, INDEX).patients.set_index("patient_id")
    outcomes = {patient: days if status == "EVENT" else None for patient, (days, status) in ends.items()}
    return outcomes, today["outside_study"].dropna().to_dict()


@pytest.fixture(scope="module")
def with_results(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("onset"), ROWS)


def test_whoever_has_ckd_or_a_low_egfr_is_left_out_and_results_count_as_the_outcome(with_results):
    outcomes, reasons = cohorts_of(with_results, DEFAULT)
    assert reasons == {"coded": HAS_CKD, "uncoded stage 4": HAS_CKD, "albuminuria": HAS_CKD, "low once": LOW_EGFR}
    free = dict.fromkeys(["at 60", "low in hospital", "dips"])
    assert outcomes == {"coded later": 40, "falls": 120, "albuminuria later": 110} | free


def test_the_papers_arm_goes_by_codes_alone(with_results):
    outcomes, reasons = cohorts_of(with_results, PAPER)
    assert reasons == {"coded": "Already on record: CKD onset"}
    assert {patient: days for patient, days in outcomes.items() if days} == {"coded later": 40, "uncoded stage 4": 30}
    assert (PAPER.population, PAPER.outcome, PAPER.retrospective) == (RELEASED.population, RELEASED.outcome, None)


def test_without_results_the_two_arms_have_one_cohort(tmp_path):
    claims = imported(tmp_path, [row for row in ROWS if not isinstance(row, Lab)])
    outcomes = cohorts_of(claims, DEFAULT)[0]
    assert outcomes == cohorts_of(claims, PAPER)[0]
    assert (outcomes["uncoded stage 4"], outcomes["falls"]) == (30, None)


def test_a_stored_model_keeps_its_definition_its_cutoffs_and_its_place_in_service():
    actor = owner()
    demo = make_demo(actor, 4000)

    def trained(study):
        train_model(actor, TrainingRequest("demo", "onset", study=study))
        return open_view(actor, "demo", "onset/ridge")

    def egfrs_scored(view):
        found = view.scoring.today.predictions()
        return found.cohort.patients["egfr"][pd.notna(found.risks[:, -1])]

    old = trained(RELEASED)
    publish_policy(old, Policy(Cutoffs.of((0.02, 0.3))), 0, "Ours")
    serve(old, "Before the upgrade")
    new = trained(DEFAULT.varied(RELEASED.model_dump(include={"learners", "features"})))
    serve(new, "After the upgrade")

    serving = {view.model.outcome: view for view in views_in_service(actor, demo)}
    old, new = serving["CKD onset"], serving["CKD by codes or results"]
    assert (old.model.run.version, new.model.run.version) == (1, 2)
    assert (current_policy(old).cutoffs.values, current_policy(new).cutoffs.values) == ((0.02, 0.3), DEFAULT.tiers)
    assert (egfrs_scored(old) < 60).sum() > 50
    assert egfrs_scored(new).min() >= 60
