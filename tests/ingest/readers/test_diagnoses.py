from datetime import date

import pyarrow.parquet as pq
import pytest

from ckd_core.records.dataset import Shape
from ckd_core.records.events import EVENTS


@pytest.mark.parametrize(
    "table",
    [
        "discharge_id,dx1,dx2,dx10\nA,585.3,250.10,0042\nB,250.1,042\n",
        "dx10,dx2,dx1,discharge_id\n0042,25010, 5853 ,A\n,042,2501,B\n",
        'discharge_id,diagnoses\nA,"585.3, 250.10;004.2"\nB,250.1 042\n',
        "discharge_id,diagnoses\nA,\"['5853', '25010', '0042']\"\nB,\"250.1 Ketoacidosis, type 2|042 HIV\"\n",
        "hadm_id,seq_num,icd_code\nB,2,042\nA,10,0042\nA,1,5853\nA,2,25010\nB,1,2501\nB,1,2501\n",
    ],
)
def test_every_layout_gives_the_same_records_in_order(imported, table):
    result = imported(table)
    assert sorted(result.events("encounter_id, position, code")) == [
        ("A", 1, "5853"), ("A", 2, "25010"), ("A", 3, "0042"), ("B", 1, "2501"), ("B", 2, "042"),
    ]  # fmt: skip
    assert (result.dataset.contents.shape, result.dataset.contents.diagnoses) == (Shape.DISCHARGES, 5)
    assert pq.read_schema(result.dataset.events_path) == EVENTS


def test_without_ids_each_row_is_a_record_even_if_identical(imported):
    events = imported("dx1,dx2\nN18.30,I10\nN18.30,i10\nN18.30,I10\n").events("encounter_id, source_row")
    assert len(set(events)) == len({record for record, _ in events}) == 3


def test_ids_that_restart_in_each_file_or_patient_do_not_merge_records(imported):
    header = "discharge_id,dx1,dx2\n"
    assert len(set(imported(header + "1,5853,4019\n", header + "1,4280,486\n").events("encounter_id"))) == 2
    assert len(set(imported("patient_id,visit_no,code\nA,1,5853\nB,1,4280\n").events("encounter_id"))) == 2


def test_a_patients_codes_on_one_day_are_a_record_where_there_is_no_record_id(imported):
    result = imported("patient_id,date,code\nA,2020-01-01,I10\nA,2020-01-01,N183\nA,2020-02-01,I10\nA,,\n")
    assert result.events("position, date") == [
        (1, date(2020, 1, 1)),
        (2, date(2020, 1, 1)),
        (1, date(2020, 2, 1)),
    ]
    assert result.set_aside == [(5, "", "A", "Has no diagnosis code")]


def test_single_codes_with_no_id_are_a_problem(proposed):
    assert "role encounter_id" in proposed("code\nI10\nN183\n").problems[0]


def test_a_code_that_fits_both_versions_is_settled_by_column_date_or_company(imported):
    def system(table):
        return dict(imported(table).events("code, system"))["E8801"]

    assert system("record_id,code,icd_version\n1,E8801,10\n1,5853,9\n") == "ICD10CM"
    assert system("record_id,code,date\n1,E8801,2012-01-01\n2,I10,2017-01-01\n") == "ICD9CM"
    assert system("dx1,dx2\nE8801,5853\n") == "ICD9CM"
    assert system("dx1,dx2\nE8801,N183\n") == "ICD10CM"
    mixed = imported("dx1,dx2,dx3\nE8801,N183,5853\n")
    assert mixed.events("system") == [("UNKNOWN",), ("ICD10CM",), ("ICD9CM",)]
    assert "E8801" in mixed.notes


def test_codes_that_became_numbers_are_reported_and_mended_where_certain(imported):
    result = imported("dx1,dx2\n38.9,5853.0\n585.3,486.0\n")
    assert result.events("code") == [("0389",), ("5853",), ("5853",), ("486",)]
    assert all(f'Column "{header}": a spreadsheet' in result.notes for header in ("dx1", "dx2"))


def test_a_baseline_tables_own_codes_belong_to_its_patients(imported):
    result = imported("egfr,dx1,dx2\n40,N18.3,I10\n50,,\n30,E11.22,\n")
    assert result.dataset.contents.shape == Shape.BASELINE
    assert result.events("patient_id, code, date") == [
        ("1", "N183", None),
        ("1", "I10", None),
        ("3", "E1122", None),
    ]


def test_a_patient_repeated_for_each_code_is_no_conflict(imported):
    result = imported("id,egfr,code\nA,40,N18.3\nA,40,I10\n")
    assert (result["egfr"], result.events("patient_id, code")) == ([40], [("A", "N183"), ("A", "I10")])


def test_a_second_file_supplies_only_codes_known_at_baseline(imported):
    result = imported(
        "MRN,date,code\n007,2019-01-01,I10\n007,2021-01-01,N18.6\n7,2019-01-01,I50.9\n",
        "patient_id,egfr,index_date\n007,40,2020-01-01\n",
    )
    assert result.events("patient_id, code, date") == [("007", "I10", None)]
    assert [reason for *_, reason in result.set_aside] == [
        "Dated after follow-up began",
        "No patient in the baseline table has this id",
    ]


def test_a_patients_own_rows_supply_only_codes_known_at_baseline(imported):
    result = imported(
        "id,egfr,index_date,date,dx1,dx2\nA,40,2020-01-01,2019-01-01,I10,\nA,40,2020-01-01,2021-01-01,N18.6,\n"
    )
    assert result.events("patient_id, code") == [("A", "I10")]
    assert result.set_aside == [(3, "dx1", "N18.6", "Dated after follow-up began")]


def test_dated_codes_beside_outcomes_with_no_index_date_are_asked_about(proposed, imported):
    codes, cohort = "id,date,code\nA,2021-01-01,N18.6\n", "id,egfr,event,followup_days\nA,40,1,300\nB,50,0,900\n"
    assert [question.key for question in proposed(cohort, codes).questions] == ["codes_timing"]
    assert imported(cohort, codes, codes_timing="baseline").events("code") == [("N186",)]
    left_out = imported(cohort, codes, codes_timing="later")
    assert (left_out.events("code"), left_out.report.rows_set_aside) == ([], 1)
    assert not proposed("id,egfr\nA,40\n", codes).questions


def test_a_second_file_that_cannot_be_joined_is_a_problem(proposed):
    assert "has no patient id" in proposed("egfr,age\n40,70\n", "id,code\n1,I10\n").problems[0]
    assert "leading zeros" in proposed("id,egfr\n01,40\n", "id,code\n1,I10\n").problems[0]


def test_a_lone_column_of_code_lists_is_not_split_into_columns(imported):
    assert imported("diagnoses\n5853;4019\n4280;486\n").events("source_row, position") == [
        (2, 1),
        (2, 2),
        (3, 1),
        (3, 2),
    ]


def test_code_columns_without_a_code_are_a_problem(proposed):
    assert "holds no diagnosis code" in proposed("dx1,dx2\nNA,NA\n").problems[0]


@pytest.mark.parametrize("patients", [(), ("patient_id,birth_date,sex\nA,1950-01-01,F\n",)])
def test_a_position_is_read_like_any_other_number(imported, patients):
    rows = "".join(f"A,2020-01-01,{cells}\n" for cells in ("E119,first", "I10,2", "N183,１"))
    result = imported("patient_id,date,dx,position\n" + rows, *patients)
    assert sorted(result.events("position, code")) == [(1, "N183"), (2, "I10"), (3, "E119")]
    assert result.set_aside == [(2, "position", "first", "Not a number")]
