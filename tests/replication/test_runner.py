from dataclasses import replace

import pytest

from ckd_core.access.actors import owner
from ckd_core.models.learners.registry import LEARNERS
from ckd_core.models.training import Plan, learning_task
from ckd_core.replication.experiments import VariantRunner, held_out_test, with_test_fold
from ckd_core.scoring.sources import source_of
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS
from ckd_core.studies.study import Experiment, validated
from ckd_core.workflows.data.importing import import_dataset
from tests import made_up

PLAN = Plan(("age", "male", "egfr", "acr_mg_g", "heart_failure"), (LEARNERS["ridge"],), (TWO_YEARS,))


def split(cohort, plan=PLAN):
    return with_test_fold(cohort, learning_task(cohort, plan, None)[1], 0.3, 4)


def test_a_split_learns_nothing_from_its_test_patients():
    table = made_up.registry(1000)
    tested = split(made_up.cohort(table)).folds == 4
    changed = tested & (table.index % 2 == 0)
    first, second = (
        held_out_test(cohort, split(cohort), PLAN.learners[0], 4)[TWO_YEARS]
        for cohort in map(made_up.cohort, (table, table.assign(acr_mg_g=table["acr_mg_g"].mask(changed, 5000.0))))
    )
    assert len(first.risk) == tested.sum() == pytest.approx(300, abs=30)
    assert second.training_risk.tolist() == first.training_risk.tolist()
    assert (second.risk != first.risk).tolist() == changed[tested].tolist()


def test_variants_with_other_horizons_or_patients_test_the_same_ones():
    table = made_up.registry(1000)
    whole, part = (
        split(made_up.cohort(table)),
        split(made_up.cohort(table[200:]), replace(PLAN, horizons=(FIVE_YEARS,))),
    )
    assert set(whole.folds) == {0, 1, 2, 3, 4}
    assert (part.folds == 4).tolist() == (whole.folds == 4)[200:].tolist()


def test_a_reports_layout_changes_neither_the_split_nor_the_risks(tmp_path):
    made_up.registry(500).assign(code="I10").to_csv(tmp_path / "table.csv", index=False)
    records = source_of(owner(), import_dataset(owner(), [tmp_path / "table.csv"], "table"))
    question = {"horizons": ["5y"], "outcome": {"name": "kidney failure", "any": ["kidney-failure"]}}
    study = validated({"name": "own", "features": {"blocks": ["clinical"]}, **question})
    risks = set()
    for report in ("ranking", "classifiers", "grid", "curve"):
        experiment = Experiment(title="One", test_share=0.3, report=report, columns={"All": {}})
        risks.add(tuple(VariantRunner(records, 0).result(study.cells(experiment)[0], experiment).tested.risk))
    assert len(risks) == 1
