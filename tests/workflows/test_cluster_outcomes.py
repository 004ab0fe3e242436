import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.evaluation.comorbidities import covariates_of
from ckd_core.evaluation.hazard_ratios import hazard_ratios
from ckd_core.scoring.coded_cohorts import baseline_codes
from ckd_core.scoring.cohorts import past_cohort_of, starting_horizons, study_cohort
from ckd_core.scoring.sources import source_of
from ckd_core.simulate.population import write_population
from ckd_core.studies.files import DEFAULT, load_study
from ckd_core.studies.horizons import FIVE_YEARS
from ckd_core.workflows.data.datasets import set_complete_through
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.research import cluster_outcomes
from ckd_core.workflows.research.disease_maps import open_map


def test_a_clusters_curves_count_the_patients_and_events_of_its_row(demo_workspace):
    view = open_map(owner(demo_workspace), "demo")
    setting, table = cluster_outcomes.findings(view).setting, cluster_outcomes.hazard_ratios(view)
    assert list(table.index) == list(range(1, view.k + 1))
    cluster = table.events.idxmax()
    without, having = cluster_outcomes.curves(view, cluster).counts
    assert having.patients == table.patients[cluster] == setting.patients - without.patients
    assert having.events_by(setting.horizon.days) == table.events[cluster] > 0


def test_records_too_short_for_the_studys_horizons_give_one_year(demo_workspace, tmp_path):
    actor = owner(shutil.copytree(demo_workspace, tmp_path / "short"))
    demo = datasets.find_dataset(actor, "demo")
    set_complete_through(actor, demo, datasets.contents(actor, demo).first_date + timedelta(900))
    view = open_map(actor, "demo", 6)
    found = cluster_outcomes.findings(view)
    assert found.setting.horizon.key == "1y"
    methods = cluster_outcomes.methods_text(view, found)
    assert "censored at 1 year" in methods
    assert "was set by the investigators" in methods
    assert "learnt from all records of the same dataset" in methods


@pytest.mark.full
def test_a_horizon_that_leaves_nobody_eligible_is_not_offered_first(shared, tmp_path):
    actor = owner(tmp_path)
    claims = import_dataset(actor, sorted(shared("data/synpuf-inpatient").glob("*_Sample_1.csv.gz")), "claims")
    study = load_study("claims-kidney-failure")
    set_complete_through(actor, claims, date(2010, 5, 31))
    assert not len(study_cohort(actor, "claims", study).members)
    assert starting_horizons(actor, claims, study) == study.horizons[:1]
    assert starting_horizons(actor, claims, load_study(DEFAULT)) == ()


@pytest.mark.full
def test_the_harmful_family_has_a_raised_hazard_and_no_neutral_one_is_a_finding(tmp_path):
    """The planted families, in the default study's cohort: too few fail within three years of stage 3."""
    write_population(tmp_path / "records", 100, truth=tmp_path / "truth")
    families = pd.read_parquet(tmp_path / "truth" / "families.parquet")
    actor = owner(tmp_path / "workspace")
    sample = past_cohort_of(source_of(actor, make_demo(actor, 40_000)), load_study(DEFAULT))
    cohort, held = sample.cohort, baseline_codes(sample, None).merge(families)
    present = pd.crosstab(held.place, [held.effect, held.family]).reindex(range(len(cohort)), fill_value=0) > 0
    columns = list(covariates_of(cohort).values())
    adjust = np.column_stack([*columns, *map(np.isnan, columns)])
    table = hazard_ratios(
        present.to_numpy(float), list(present), cohort.follow_up, FIVE_YEARS.days, adjust, False, count_others=True
    ).set_axis(present.columns)
    print(table.drop(columns="label").round(3).to_string())
    assert (table.loc["harmful"].low > 1).all()
    assert (table.loc["neutral"].q > 0.05).all()
