import pandas as pd
import pytest

from ckd_core.simulate.population import write_population
from ckd_core.workflows import cluster_outcomes
from ckd_core.workflows.actors import owner
from ckd_core.workflows.demo import make_demo
from ckd_core.workflows.disease_maps import build_disease_map, open_map


@pytest.mark.full
def test_the_harmful_family_has_a_raised_hazard_and_no_neutral_one_is_a_finding(tmp_path):
    write_population(tmp_path / "records", 100, truth=tmp_path / "truth")
    families = pd.read_parquet(tmp_path / "truth" / "families.parquet")
    actor = owner(tmp_path / "workspace")
    make_demo(actor, 40_000)
    build_disease_map(actor, "demo")
    view = open_map(actor, "demo")
    placed = families.assign(row=view.embedding.rows_of(families.system, families.code)).query("row >= 0")
    homes = placed.assign(cluster=view.clusters[placed.row]).groupby(["effect", "family"]).cluster
    table = homes.agg(lambda clusters: clusters.mode()[0]).to_frame()
    table = table.join(cluster_outcomes.hazard_ratios(view), on="cluster")
    print(cluster_outcomes.setting(view), view.k, table.drop(columns="label").round(3).to_string(), sep="\n")
    harmful = table.loc["harmful"].iloc[0]
    assert harmful.low > 1
    assert table.loc["neutral"].q.notna().any()
    assert not (table.loc["neutral"].q < 0.05).any()
    without, having = cluster_outcomes.curves(view, harmful.cluster).counts
    assert having.patients == harmful.patients < without.patients
