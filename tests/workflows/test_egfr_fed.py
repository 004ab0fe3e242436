"""Each form of KFRE gets the eGFR that it was fitted on, and cystatin C stands in for a missing creatinine."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access.actors import owner
from ckd_core.clinical.egfr import CREATININE_2009, CREATININE_2021, CYSTATIN_2012
from ckd_core.clinical.kfre import EQUATIONS
from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Refused
from ckd_core.explain.changes import what_if
from ckd_core.explain.patient import explain_patient
from ckd_core.features.evidence import records_behind
from ckd_core.scoring.catalogue import _recalibration, load_model
from ckd_core.scoring.view import open_view
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.recalibration import recalibrate
from ckd_core.workspace.shelf import reseal
from tests import made_up
from tests.cohorts.test_portable_sql import CheckedSource
from tests.record_tables import INDEX, Diagnosis, Lab, Patient, day, egfr, imported_workspace

UK, AMERICAN = EQUATIONS["kfre-4-uk"], EQUATIONS["kfre-4-north-america"]


def woman(equation, age, **marker):
    given = {name: np.array([value]) for name, value in marker.items()}
    return equation(**given, age=np.array([float(age)]), male=np.zeros(1)).item()


def risk_at(equation, value, age=69):
    return equation.risk(pd.DataFrame({"age": [age], "male": 0, "egfr": value, "acr_mg_g": 300}), 60).item()


def creatinine(patient, offset, value):
    return Lab(patient, day(offset), "Creatinine", value, "mg/dL")


def cystatin(patient, offset, value):
    return Lab(patient, day(offset), "Cystatin C", value, "mg/L")


ROWS = [
    creatinine("a year ago", -400, 1.8),
    creatinine("borderline", 0, 0.99),
    creatinine("supplied", 0, 1.8),
    egfr("supplied", 0, 40),
    creatinine("both", -5, 1.8),
    cystatin("both", 0, 3.5),
    cystatin("cystatin", -10, 2.4),
    Patient("child", date(2005, 1, 1)),
    cystatin("child", 0, 2.4),
    egfr("child", 0, 30),
]
ROWS += [Lab(patient, INDEX, "ACR", 300, "mg/g") for patient in sorted({row.patient_id for row in ROWS})]


@pytest.fixture
def records(tmp_path):
    return imported_workspace(tmp_path, ROWS, "records", None)


def risks_of(dataset, model):
    view = open_view(owner(), dataset, model)
    return pd.Series(view.today.risk(view.horizon), view.scoring.today.frame(["patient_id"])["patient_id"]).dropna()


@pytest.mark.parametrize(("form", "equation"), [(UK, CREATININE_2009), (AMERICAN, CREATININE_2021)])
def test_records_give_each_form_its_own_egfr_at_the_age_of_the_test(records, form, equation):
    fed = {
        "a year ago": woman(equation, 68, creatinine_mg_dl=1.8),
        "both": woman(equation, 69, creatinine_mg_dl=1.8),
        "supplied": 40,
        "cystatin": woman(CYSTATIN_2012, 69, cystatin_mg_l=2.4),
    }
    borderline = [woman(each, 69, creatinine_mg_dl=0.99) for each in (CREATININE_2009, CREATININE_2021)]
    assert np.round(borderline).tolist() == [58, 62]
    fed |= {"borderline": borderline[0]} if form is UK else {}
    assert risks_of(records, form.name).to_dict() == pytest.approx({k: risk_at(form, v) for k, v in fed.items()})


def test_the_stored_egfr_stays_that_of_2021_and_feeding_says_where_each_came_from(records):
    stored = open_view(owner(), records, UK.name).scoring.today.frame().set_index("patient_id")
    fed = UK.fed(stored)
    assert stored["egfr"]["both"] == pytest.approx(woman(CREATININE_2021, 69, creatinine_mg_dl=1.8))
    assert fed.loc["cystatin", ["egfr_source", "egfr_date"]].tolist() == ["cystatin", pd.Timestamp(day(-10))]
    assert fed.loc["both", ["egfr_source", "egfr_date"]].tolist() == ["creatinine", pd.Timestamp(day(-5))]
    pd.testing.assert_frame_equal(UK.fed(fed), fed)
    pd.testing.assert_frame_equal(AMERICAN.fed(fed), AMERICAN.fed(stored))


@pytest.mark.parametrize(
    ("patient", "words"), [("both", "from creatinine by CKD-EPI 2009"), ("cystatin", "from cystatin C")]
)
def test_an_explanation_its_records_and_a_what_if_show_the_egfr_that_was_used(records, patient, words):
    view = open_view(owner(), records, UK.name)
    inputs = view.today.predictions(view.patients.rows_of([patient]))
    (reason,) = [each for each in explain_patient(inputs, 0, view.horizon).contributions if each.feature == "egfr"]
    risk = inputs.risk(view.horizon).item()
    assert reason.text.endswith(words) and risk_at(UK, reason.value) == pytest.approx(risk)

    with CheckedSource(view.source.files, INDEX) as source:
        person, feature = inputs.cohort.patients["person"].item(), inputs.model.final.features[2]
        (shown,) = records_behind(source, person, day_number(INDEX), feature)["Value"]
    assert float(shown.split()[0]) == pytest.approx(reason.value, abs=0.05)

    assert what_if(inputs, 0, view.horizon, {"acr_mg_g": 300}) == pytest.approx(risk)
    assert what_if(inputs, 0, view.horizon, {"egfr": 20}) == pytest.approx(risk_at(UK, 20))
    with pytest.raises(Refused, match="60 or more"):
        what_if(inputs, 0, view.horizon, {"egfr": 61})


def test_a_study_can_name_an_egfr_by_either_equation(records):
    with CheckedSource(open_view(owner(), records, UK.name).source.files, INDEX) as source:
        ids = source.patients["patient_id"]
        found = [set(ids[onset(source, [f"egfr-{by}-once-under-60"]) > 0]) for by in ("2009", "cystatin")]
        assert np.isnan(onset(source, ["egfr-2009-under-60"])).all()
    assert found == [{"a year ago", "borderline", "both", "supplied"}, {"both", "cystatin"}]


def test_a_past_cohort_is_fed_in_the_same_way(tmp_path):
    span = [Diagnosis("other", day(offset), "I10") for offset in range(-400, 1830, 10)]
    dataset = imported_workspace(tmp_path, [*ROWS, *span], "records", None)
    scoring = open_view(owner(), dataset, UK.name).scoring
    cohort = scoring.study_cohort
    past = scoring.on_cohort(type(cohort)(cohort.source, cohort.study.on(INDEX))).predictions()
    risks = dict(zip(past.cohort.patients["patient_id"], past.risks[:, -1], strict=True))
    assert risks["borderline"] == pytest.approx(risk_at(UK, woman(CREATININE_2009, 69, creatinine_mg_dl=0.99)))
    assert risks["cystatin"] == pytest.approx(risk_at(UK, woman(CYSTATIN_2012, 69, cystatin_mg_l=2.4)))


def test_records_with_cystatin_alone_can_be_scored(tmp_path):
    dataset = imported_workspace(tmp_path, [row for row in ROWS if row.patient_id == "cystatin"], "records", None)
    assert list(risks_of(dataset, UK.name).index) == ["cystatin"]


def test_a_table_and_a_frame_are_fed_in_the_same_way(tmp_path):
    table = pd.DataFrame({"patient_id": ["computed", "supplied", "cystatin"], "age": 69, "sex": "F", "acr_mg_g": 300})
    table = table.assign(creatinine_mg_dl=[0.99, 1.8, None], egfr=[None, 40, None], cystatin_mg_l=[None, None, 2.4])
    fed = [woman(CREATININE_2009, 69, creatinine_mg_dl=0.99), 40, woman(CYSTATIN_2012, 69, cystatin_mg_l=2.4)]
    expected = pytest.approx([risk_at(UK, value) for value in fed])
    assert api.kfre(table, "uk")["risk_5y"].tolist() == expected
    assert api.egfr(table)[0] == pytest.approx(woman(CREATININE_2021, 69, creatinine_mg_dl=0.99))
    table.to_csv(tmp_path / "table.csv", index=False)
    assert risks_of(import_dataset(owner(), [tmp_path / "table.csv"], "table"), UK.name).tolist() == expected


def test_a_recalibration_keeps_the_egfr_that_it_was_fitted_to(tmp_path):
    table = made_up.registry(600)
    table.assign(creatinine_mg_dl=(60 / table.pop("egfr")).round(2)).to_csv(tmp_path / "table.csv", index=False)
    model = recalibrate(open_view(owner(), import_dataset(owner(), [tmp_path / "table.csv"], "table"), UK.name))
    assert load_model(model).population.from_creatinine == CREATININE_2009

    path = model.recalibration.folder / "recalibration.json"
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "egfr_equation"}))
    reseal(model.recalibration, [path.name])
    _recalibration.cache.clear()
    assert load_model(model).population.from_creatinine == CREATININE_2021


def test_a_laboratorys_own_cystatin_egfr_is_taken_as_given():
    patient = pd.DataFrame({"age": [69], "male": 0, "egfr": 33.0, "egfr_source": "cystatin", "cystatin_mg_l": 1.0})
    assert UK.fed(patient)["egfr"].item() == 33
