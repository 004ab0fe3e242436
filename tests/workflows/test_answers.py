"""Answers about columns belong to one dataset, column by column."""

from dataclasses import replace

import pandas as pd
import pytest

from ckd_core.access import datasets
from ckd_core.access.actors import Action, owner
from ckd_core.access.site import set_region
from ckd_core.errors import Refused
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.workflows.data import importing
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.updates import update_dataset
from ckd_core.workflows.site.audit import Search, search_log

LIST = "patient_id,age,sex,egfr,ACR\nA,60,F,30,10\n"
METRIC, CUSTOMARY = (Answers(choices={"acr_unit": unit}) for unit in ("mg/mmol", "mg/g"))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / f"list{len(list(tmp_path.glob('*.csv')))}.csv"
        path.write_text(text)
        return [path]

    return save


@pytest.fixture
def bring(saved):
    return lambda name, text, answers=NO_ANSWERS: importing.import_dataset(owner(), saved(text), name, answers)


def stored(name):
    return pd.read_parquet(datasets.open_dataset(owner(), datasets.find_dataset(owner(), name)).baseline_path).iloc[0]


def test_a_second_dataset_is_asked_and_the_first_keeps_its_unit(bring, saved):
    bring("west", LIST, CUSTOMARY)
    with pytest.raises(Refused, match="--answer acr_unit=mg/g"):
        bring("east", LIST)
    bring("east", LIST, METRIC)
    for name in ("west", "east"):
        update_dataset(owner(), saved(LIST.replace(",10", ",20")), name)
    assert (stored("west")["acr_mg_g"], stored("east")["acr_mg_g"]) == pytest.approx((20, 176.8))


def test_answers_outlast_columns_that_are_added_moved_or_away_for_a_month(bring):
    given = replace(METRIC, roles={"kidney": "egfr", "secret": "ignore"})
    bring("west", "age,sex,eGFR,kidney,ACR,secret\n60,F,50,30,10,yes\n", given)
    bring("west", "phone,kidney,eGFR,sex,age\nx,28,50,F,60\n")
    assert stored("west")["egfr"] == 28
    bring("west", "secret,ACR,eGFR,kidney,sex,age\nyes,5,50,26,F,60\n")
    patient = stored("west")
    assert (patient["egfr"], patient["acr_mg_g"]) == pytest.approx((26, 44.2))
    assert patient.filter(like="secret").empty


def test_a_role_given_now_takes_over_from_the_column_that_held_it(bring):
    table = "age,sex,one,two\n60,F,50,30\n"
    bring("west", table, Answers({"one": "egfr"}))
    bring("west", table, Answers({"two": "egfr"}))
    bring("west", table)
    assert stored("west")["egfr"] == 30


def test_a_unit_and_an_outcomes_name_do_not_pass_to_another_header(bring):
    first = "age,sex,egfr,ACR,event\n60,F,30,10,1\n"
    bring("west", first, replace(METRIC, outcome="stroke"))
    with pytest.raises(Refused, match='"UACR" has no unit'):
        bring("west", first.replace("ACR", "UACR"))
    assert datasets.contents(owner(), bring("west", first)).outcome == "stroke"
    assert datasets.contents(owner(), bring("west", first.replace("event", "esrd"))).outcome == "kidney failure"


def test_among_dated_visits_too_a_unit_stays_with_its_header(bring, saved):
    def visits(header, year):
        rows = [f"{who},{year}-0{month}-01,1950-01-01,F,{30 + month},10" for who in "AB" for month in (1, 6)]
        return "\n".join([f"patient_id,date,birth_date,sex,egfr,{header}", *rows])

    bring("west", visits("ACR", 2020), METRIC)
    update_dataset(owner(), saved(visits("ACR", 2021)), "west")
    with pytest.raises(Refused, match='"UACR" has no unit'):
        update_dataset(owner(), saved(visits("UACR", 2022)), "west")
    done = update_dataset(owner(), saved(visits("UACR", 2022)), "west", answers=Answers({"UACR": "acr_mg_g"}))
    with datasets.open_dataset(owner(), done.dataset).connect() as connection:
        acr = connection.sql("SELECT DISTINCT year(date), value FROM measurements WHERE measure = 'acr_mg_g'")
        assert dict(acr.fetchall()) == pytest.approx({2020: 88.4, 2021: 88.4, 2022: 10})


def test_an_order_of_dates_given_before_it_was_needed_is_kept(bring):
    dated = "age,sex,egfr,egfr_date\n60,F,30,{}\n"
    bring("west", dated.format("25/01/2024"), Answers(choices={"egfr_date_order": "dmy"}))
    bring("west", dated.format("03/02/2024"))
    assert str(stored("west")["egfr_date"]) == "2024-02-03"


def test_another_datasets_answers_are_offered_but_never_outrank_a_datasets_own(bring, saved):
    bring("west", LIST, CUSTOMARY)
    bring("east", LIST, METRIC)
    bring("unlike", LIST.replace("ACR", "UACR"), METRIC)
    new = importing.draft(owner(), saved(LIST), name="north")
    assert [question.answer for question in new.proposal.questions] == [None]
    assert set(new.offers) == {"west", "east"}
    borrowed = Answers(kept=new.offers["east"])
    for name, acr in (("north", 88.4), ("west", 10)):
        bring(name, LIST, borrowed)
        bring(name, LIST)
        assert stored(name)["acr_mg_g"] == pytest.approx(acr)
    assert not importing.draft(owner(), saved(LIST), name="west").offers


def test_a_change_of_answer_is_audited_without_the_header(bring):
    for answers in (CUSTOMARY, NO_ANSWERS, CUSTOMARY, METRIC):
        bring("west", LIST, answers)
    _, entries = search_log(owner(), Search(actions=(Action.SETTING,)))
    assert list(entries["detail"]) == [
        "Answers about columns: acr_unit from mg/g to mg/mmol",
        "Default dataset. The first that an administrator imported",
        "Answers about columns: acr_unit from none to mg/g",
    ]


def test_answers_outlast_a_change_of_case_or_spacing_in_a_header(bring, saved):
    text = "patient_id,age,sex,egfr,GFR2,ACR,HIV status\nA,60,F,42,27,10,yes\n"
    bring("west", text, Answers({"GFR2": "egfr", "HIV status": "ignore"}, METRIC.choices))
    retyped = text.replace("GFR2,ACR,HIV status", "gfr2,acr,HIV  Status")
    update_dataset(owner(), saved(retyped), "west")
    assert (stored("west")["egfr"], stored("west")["acr_mg_g"]) == pytest.approx((27, 88.4))
    assert not [column for column in stored("west").index if "hiv" in column.lower()]


def test_answers_go_with_their_dataset(bring):
    bring("west", LIST, CUSTOMARY)
    bring("east", LIST, METRIC)
    delete_dataset(owner(), "west")
    with pytest.raises(Refused, match="has no unit"):
        bring("west", LIST)


def test_an_update_takes_answers_and_may_repeat_them(bring, saved, ckd):
    set_region(owner(), "uk")
    bring("west", LIST, CUSTOMARY)
    (path,) = saved("patient_id,age,sex,kidney,UACR\nA,60,F,25,10\n")
    command = ("update", path, "--name", "west", "--column", "egfr=kidney", "--answer")
    assert [ckd(*command, "acr_unit=mg/mmol").status for _ in range(2)] == [0, 0]
    assert len(datasets.versions(owner(), "west")) == 2
    assert (stored("west")["egfr"], stored("west")["acr_mg_g"]) == pytest.approx((25, 88.4))
    with pytest.raises(Refused, match="read with other answers"):
        update_dataset(owner(), [path], "west", answers=CUSTOMARY)
