from datetime import date

import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import Answers
from ckd_core.scoring import catalogue
from ckd_core.workflows.data.importing import import_dataset


def test_dates_that_may_count_from_1960_are_asked_about(tmp_path):
    (tmp_path / "patients.csv").write_text("patient_id,birth_date,sex\na,366,F\n")
    (tmp_path / "diagnoses.csv").write_text("patient_id,date,code\na,21915,N18.3\n")
    files = sorted(tmp_path.glob("*.csv"))
    with pytest.raises(Refused, match="day_count=1960"):
        import_dataset(owner(), files, "d")
    stored = datasets.open_dataset(owner(), import_dataset(owner(), files, "d", Answers(choices={"day_count": "1960"})))
    assert stored.contents.first_date == date(2020, 1, 1)
    assert pd.read_parquet(stored.patients_path)["birth_date"].tolist() == [date(1961, 1, 1)]


def test_a_table_of_visits_does_not_show_that_patients_lack_conditions_that_it_has_no_column_for(tmp_path):
    rows = [f"p{n},{month},70,F,{40 - n - month},300,{n % 2}" for n in range(12) for month in (0, 6, 12)]
    (tmp_path / "t.csv").write_text("\n".join(["patient_id,months,age,sex,egfr,acr_mg_g,hypertension", *rows]))
    dataset = import_dataset(owner(), [tmp_path / "t.csv"], "d")
    assert catalogue.lacks(owner(), dataset, catalogue.find_model(owner(), "kfre-6-international")) == ["Diabetes"]
