import inspect
import json
import re
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access.actors import owner
from ckd_core.workflows.site.audit import Search, search_log
from tests import made_up

DOC = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
TIDY = pd.DataFrame({"age": [65, 50], "sex": ["M", "female"], "egfr": [25, 95], "acr_mg_g": [300, 10]}, index=[7, 7])


def assert_same(frame, file):
    written = pd.read_csv(file, dtype={"patient_id": str, "code": str})
    ours = frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), str))
    pd.testing.assert_frame_equal(ours.where(ours.notna(), np.nan), written, check_dtype=False)


def test_the_documented_example_runs_and_agrees_with_the_commands(ckd, demo_workspace, workspace_folder, tmp_path):
    shutil.copytree(demo_workspace, workspace_folder)
    made, out = {}, tmp_path / "out.csv"
    for block in re.findall(r"```python\n(.*?)```", DOC, re.S):
        exec(block, made)
    assert api.list_datasets()[["dataset", "version"]].to_numpy().tolist() == [["clinic", 1], ["demo", 1]]
    assert {"notebook/logistic", "kfre-4-uk"} <= set(api.list_models("demo")["model"])

    said = json.loads(ckd("evaluate", "notebook", "--json").out)["horizons"]
    assert made["accuracy"].set_index("horizon").to_dict("index") == said
    assert made["run"].candidates.set_index("candidate")["auc"]["logistic"] == pytest.approx(said["2y"]["auc"])
    said = json.loads(ckd("explain", "demo", "--model", "notebook", "--patient", made["highest"], "--json").out)
    why = made["why"]
    assert (why.risk, why.link, why.base) == (made["scores"]["risk_2y"].max(), said["link"], said["base"])
    pd.testing.assert_frame_equal(why.contributions, pd.DataFrame(said["contributions"]))
    for frame, command in [
        (made["scores"], "score demo --model notebook"),
        (made["tiers"], "score clinic --model kfre-4-uk"),
        (api.cohort("demo"), "cohort demo --study kidney-failure"),
        (api.embed("demo"), "embed demo"),
    ]:
        assert ckd(*command.split(), "--out", out).status == 0
        assert_same(frame, out)
    columns = ["risk_2y", "risk_5y", "not_scored_reason"]
    pd.testing.assert_frame_equal(made["risks"][columns], made["tiers"][columns])

    log = search_log(owner(), Search())[1].query("action == 'Exported'")
    by_python, by_command = (set(log["detail"][log["via"].str.startswith(via)]) for via in ("Python", "command"))
    assert by_command <= by_python and len(by_command) == 4


def test_the_documented_functions_are_the_public_ones():
    documented = dict(re.findall(r"^\| `(\w+)\((.*?)\)` \|", DOC, re.M))
    public = {name: getattr(api, name) for name in api.__all__ if name.islower()}
    assert {name: given.replace("*, ", "") for name, given in documented.items()} == {
        name: ", ".join(inspect.signature(function).parameters) for name, function in public.items()
    }


def test_the_equations_give_hand_worked_values_and_make_no_workspace(workspace_folder):
    risks = api.kfre(TIDY, "north-america")
    assert risks.index.tolist() == [7, 7]
    assert risks.iloc[0, :2].tolist() == pytest.approx([0.131614, 0.356335], abs=1e-6)
    assert risks["not_scored_reason"].tolist() == [None, "eGFR is 60 or more"]
    assert api.kfre(TIDY.assign(on_krt=[True, False]), "uk")["risk_2y"].isna().all()
    people = pd.DataFrame({"age": [60, 12, 60], "sex": ["M", "M", None], "creatinine_umol_l": 1.8 * 88.4})
    assert api.egfr(people).tolist() == pytest.approx([142 * 2**-1.2 * 0.9938**60, np.nan, np.nan], nan_ok=True)
    assert not workspace_folder.exists()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TIDY.rename(columns={"acr_mg_g": "acr"}), "no column called acr_mg_g or acr_mg_mmol"),
        (TIDY.drop(columns="egfr"), "no column called egfr"),
        (TIDY.assign(sex=[1, 2]), "column sex is not F, M"),
        (TIDY.assign(egfr=[25, ">60"]), "In 1 row, column egfr .* '>60' at index 7"),
        (TIDY.assign(creatinine_mg_dl=[240, 90]), "column creatinine_mg_dl is not a possible value"),
        (TIDY.assign(on_krt=[0, 0.5]), "not 0 or 1"),
        (pd.concat([TIDY, TIDY], axis=1), "share a name"),
        (TIDY.to_dict(), "must be a pandas DataFrame"),
    ],
)
def test_the_equations_guess_nothing(table, cause):
    with pytest.raises(api.Refused, match=cause):
        api.kfre(table, "uk")


def test_an_untidy_dataframe_imports_as_its_file_would_and_says_what_was_set_aside(tmp_path, workspace_folder):
    table = pd.DataFrame(
        {"Age": [65, 50, 400], "Sex": pd.Categorical(["M", "F", "F"]), "GFR_VALUE": [25, ">60", None], "ACR": 30.5},
        index=pd.Index(["007", "8", "9"], name="patient_id"),
    )
    table.to_csv(tmp_path / "t.csv")
    with pytest.raises(api.Refused, match="has no unit"):
        api.import_data(table, "frame")
    for source, name in ((table, "frame"), (str(tmp_path / "t.csv"), "file")):
        with pytest.warns(UserWarning, match="set aside: 1"):
            imported = api.import_data(source, name, columns={"GFR_VALUE": "egfr"}, answers={"acr_unit": "mg/g"})
        assert (imported.patients, imported.set_aside["value"].tolist()) == (3, ["400"])
    scores = api.score("frame", "kfre-4-uk")
    pd.testing.assert_frame_equal(scores, api.score("file", "kfre-4-uk"))
    assert scores.dropna(subset="risk_5y")["patient_id"].tolist() == ["007"]
    assert "kfre-4-uk" in set(api.list_models("frame")["model"])
    assert not list((workspace_folder / "scratch").iterdir())


def test_record_tables_import_from_a_dict_of_dataframes():
    patients = pd.DataFrame({"patient_id": [1, 2], "birth_date": [date(1950, 1, 2), date(1960, 3, 4)], "sex": "F"})
    days = pd.to_datetime(["2020-01-05", "2020-06-05", "2021-01-05"])
    diagnoses = pd.DataFrame({"patient_id": [1, 2, 1], "date": days, "code": "N18.4", "system": "ICD10CM"})
    imported = api.import_data({"patients": patients, "diagnoses": diagnoses}, "x", complete_through="2020-12-31")
    assert (imported.rows_kept, imported.set_aside.empty) == (5, True)
    assert api.list_datasets().iloc[0].tolist() == ["x", 1, "records", 2, None, date(2020, 12, 31), False, True]


def test_bad_arguments_are_refused_and_changing_a_result_changes_no_later_one():
    api.import_data(made_up.registry(50), "past")
    for attempt, cause in [
        (lambda: api.import_data("", "x"), "Give a path"),
        (lambda: api.import_data([TIDY], "x"), "Give a path"),
        (lambda: api.import_data("absent.csv", "x"), "no file or folder"),
        (lambda: api.load_demo(5), "100 or more"),
        (lambda: api.train("past", "m", horizons=2), "'2' is not a horizon"),
        (lambda: api.train("past", "m", predictors="wing"), "'wing'"),
        (lambda: api.score("past", "kfre-4-uk", as_of="last May"), "not a date"),
        (lambda: api.kfre(TIDY, "uk", variables=8), "no 8-variable KFRE"),
    ]:
        with pytest.raises(api.Refused, match=cause):
            attempt()
    first = api.score("past", "kfre-4-uk")
    first.loc[:, ["patient_id", "risk_2y"]] = ["x", 0.0]
    assert api.score("past", "kfre-4-uk").query("risk_2y == 0 or patient_id == 'x'").empty
