"""`ckd worklist`, and its twin in the API."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access.actors import Action, owner
from ckd_core.access.site import set_region
from ckd_core.workflows.site.audit import Search, search_log
from tests.record_tables import INDEX, Lab, Patient, day, egfr, imported_workspace

COLUMNS = ["patient_id", "urgency", "next_action", "kinds", "egfr", "egfr_date", "risk", "tier"]
CLINIC = """patient_id,name,age,sex,egfr,acr_mg_g,potassium
well,,50,F,95,5,4
lower,,69,F,28,20,4
no-acr,,69,M,27,,4
=1+1,@SUM(A1),69,F,25,900,4
repeat,,50,F,95,5,5.7
potassium,,50,F,95,5,6.6
mild,,69,F,55,5,4
"""


@pytest.fixture
def listed(ckd, tmp_path):
    def run(text=None, *options):
        if text:
            (tmp_path / "clinic.csv").write_text(text)
            assert ckd("import", tmp_path / "clinic.csv", "--name", "clinic").status == 0
        said = ckd("worklist", "clinic", "--out", tmp_path / "list.csv", *options)
        assert said.status == 0, said.err
        return pd.read_csv(tmp_path / "list.csv"), said.out

    return run


def test_the_order_is_by_urgency_and_then_risk_with_the_unscored_placed_by_what_is_known(listed):
    set_region(owner(), "north-america")
    table, said = listed(CLINIC)
    assert list(table)[: len(COLUMNS)] == COLUMNS
    assert table[["patient_id", "urgency", "kinds"]].fillna("").to_numpy().tolist() == [
        ["potassium", "today", "assess"],
        ["repeat", "soon", "test"],
        ["'=1+1", "routine", "refer"],
        ["no-acr", "routine", "refer;test"],
        ["lower", "routine", "refer"],
        ["mild", "none", ""],
        ["well", "none", ""],
    ]
    assert table["next_action"][0] == "Send to hospital now: potassium 6.6"
    scores = api.score("clinic", "kfre-4-north-america").set_index("patient_id")
    scores = scores.loc[table["patient_id"].str.lstrip("'")]
    np.testing.assert_allclose(table["risk"], scores["risk_5y"])
    assert table["tier"].fillna("").tolist() == scores["tier"].fillna("").tolist()
    assert table["not_scored_reason"][3] == "Needs an ACR"
    assert "Today: 1, soon: 1, routine: 3, none: 2." in said and "laboratory's own calls" in said


def test_the_api_gives_the_same_list_and_only_the_file_guards_against_formulas(listed):
    set_region(owner(), "north-america")
    written, given = listed(CLINIC)[0], api.worklist("clinic")
    assert list(given) == list(written)
    assert given.loc[2, ["patient_id", "name"]].tolist() == ["=1+1", "@SUM(A1)"]
    assert written.loc[2, ["patient_id", "name"]].tolist() == ["'=1+1", "'@SUM(A1)"]
    columns = ["urgency", "next_action", "kinds", "egfr", "risk", "tier"]
    pd.testing.assert_frame_equal(given[columns].fillna(""), written[columns].fillna(""), check_dtype=False)
    logged = search_log(owner(), Search(actions=(Action.EXPORT,)), "=1+1")[1]
    assert [(each.via.split(",")[0], each.dataset) for each in logged.itertuples()] == [
        ("Python", "clinic"),
        ("command line", "clinic"),
    ]
    assert logged["detail"].str.startswith("The worklist").all()


def test_json_gives_the_counts_and_names_nobody(listed):
    set_region(owner(), "uk")
    said = json.loads(listed(CLINIC, "--json")[1])
    assert sum(said.pop("urgency").values()) == 7
    assert said == {"dataset": "clinic", "patients": 7, "as_of": None, "model": "kfre-4-uk", "region": "uk"}


def test_with_no_region_the_safety_rules_still_order_the_list(listed):
    table, said = listed(CLINIC)
    assert list(table)[: len(COLUMNS)] == COLUMNS and len(table) == 7
    assert table["urgency"][:2].tolist() == ["today", "soon"]
    assert table[["risk", "tier"]].isna().all(axis=None)
    assert "no region yet" in said and "ckd site --region" in said
    assert json.loads(listed(None, "--json")[1])["model"] is None


def test_a_table_with_no_acr_at_all_is_listed(listed):
    set_region(owner(), "uk")
    table, said = listed("patient_id,age,sex,egfr\nwell,50,F,95\nmild,60,F,50\nlow,60,M,25\nfailing,60,M,8\n")
    assert table["patient_id"].tolist() == ["failing", "low", "mild", "well"]
    assert table["next_action"][0] == "Refer to nephrology today: eGFR 8"
    assert table["next_action"][2].startswith("Order a urine ACR")
    assert table["not_scored_reason"].tolist() == [*["Needs an ACR"] * 3, "No CKD on record"]
    assert table["risk_high"].notna().tolist() == [True, True, True, False]
    assert "Risks are by KFRE 4-variable, UK." in said


def test_records_list_every_living_patient_with_their_newest_result(listed, tmp_path):
    set_region(owner(), "uk")
    rows = [
        *(egfr("fell", offset, value) for offset, value in ((-200, 75), (40, 19))),
        *(egfr("lost", -1500, 50), egfr("dead", -30, 8), Lab("dead", day(-30), "Potassium", 7, "mmol/L")),
        *(Patient("dead", death_date=day(-20)), Patient("unseen")),
    ]
    imported_workspace(tmp_path, rows, "clinic", INDEX)
    table, said = listed(None, "--json")
    assert table["patient_id"].tolist() == ["fell", "lost", "unseen"]
    assert table.loc[0, ["urgency", "egfr", "egfr_date"]].tolist() == ["today", 19, "2020-02-09"]
    assert api.worklist("clinic")["egfr_date"][0] == date(2020, 2, 9)
    assert json.loads(said)["as_of"] == "2020-02-09"


def test_an_unknown_dataset_is_refused_and_no_file_is_written(ckd, tmp_path):
    said = ckd("worklist", "absent", "--out", tmp_path / "list.csv")
    assert said.status != 0 and "no dataset called 'absent'" in said.err and not (tmp_path / "list.csv").exists()
    with pytest.raises(api.Refused, match="no dataset called"):
        api.worklist("absent")
