from datetime import date

import numpy as np
import pandas as pd
import pytest

from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.source import Source, day_number
from ckd_core.features.blocks import code_vectors
from ckd_core.features.blocks.block import Learning
from ckd_core.features.blocks.registry import BLOCKS, event_features, load_at_cutoff
from ckd_core.features.evidence import records_behind
from ckd_core.studies.study import Features
from tests.cohorts.built import features_of
from tests.cohorts.test_portable_sql import CheckedSource
from tests.record_tables import INDEX, Diagnosis, Encounter, Enrollment, Medication, Procedure, day, imported

END = date(2021, 12, 31)
SETTINGS = Features(blocks=("condition-windows", "kidney-events", "drug-use", "costs", "episodes", "code-vectors"))
CODES = {"I10": "4019", "E119": "25000", "N179": "5849", "N1832": "5853", "N184": "5854", "E875": "2767"}
CODES |= {"I509": "4280", "D649": "2859", "N390": "5990", "E039": "2449", "E785": "2724", "K219": "53081"}


def history(patient, random):
    def days(count):
        return [day(-int(ago)) for ago in random.choice([0, 90, 91, 181, 182, 364, 365, *range(3, 800, 40)], count)]

    yield Enrollment(patient, day(-900), day(-int(random.choice([10, 100, 300]))))
    yield Enrollment(patient, day(-int(random.choice([50, 200]))), day(400))
    yield from (Diagnosis(patient, on, random.choice(list(CODES))) for on in days(14))
    yield from (Procedure(patient, on, "81001") for on in days(2))
    yield from (Medication(patient, on, "lisinopril", random.choice([None, 30, 200]), 5) for on in days(4))
    for number, on in enumerate(set(days(2))):
        yield Encounter(patient, f"{patient}-{on}", on, day((on - INDEX).days + 5), "inpatient", 100 + number)


ROWS = [row for number in range(16) for row in history(f"p{number:02}", np.random.default_rng(number))]
ROWS += [Diagnosis("new", day(-5), "N179")]


def built(dataset, folder, learn=True, source_type=Source):
    with source_type(dataset, END) as source:
        cohort = Cohort(source.patients[["person", "patient_id"]].assign(index_date=pd.Timestamp(INDEX)))
        if learn:
            load_at_cutoff(source, cohort, 0)
            BLOCKS["code-vectors"].learn(Learning(source, SETTINGS, None), folder)
        matrix = event_features(source, cohort, SETTINGS, lambda _: folder)
    return matrix, features_of(cohort, matrix)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("claims")


@pytest.fixture(scope="module")
def dataset(folder):
    return imported(folder, ROWS)


@pytest.fixture(scope="module")
def made(dataset, folder):
    """Every query also goes to Spark's dialect and back."""
    return built(dataset, folder / "learnt", source_type=CheckedSource)


def rows_of(patient, table):
    return [row for row in ROWS if row.patient_id == patient and isinstance(row, table)]


def ago(on):
    return (INDEX - on).days


def coded(patient, *codes):
    return {ago(row.date) for row in rows_of(patient, Diagnosis) if row.code in codes}


def naive(patient):
    spans = rows_of(patient, Enrollment)
    seen = [n for n in range(901) if any(row.start_date <= day(-n) <= row.end_date for row in spans)]
    recent_days = sum(n < 182 for n in seen)
    fills, stays = rows_of(patient, Medication), rows_of(patient, Encounter)
    supplied = {ago(row.date) - n for row in fills for n in range(row.days_supply or 90)}
    expected = {
        "fills:ace-inhibitor": 365.25 * len({row.date for row in fills}) / len(seen),
        "covered:ace-inhibitor": 365.25 * min(1, sum(n >= 0 for n in supplied) / len(seen)),
        "highest-stage": 4 if coded(patient, "N184") else 3 if coded(patient, "N1832") else 0,
    }
    for key, days in {"3m": 91, "1y": 365, "ever": 9999}.items():
        expected[f"condition:diabetes:{key}"] = float(any(n < days for n in coded(patient, "E119")))
    for name, amounts in {
        "events:aki": [(n, 1) for n in coded(patient, "N179")],
        "events:electrolyte-disorder": [(n, 1) for n in coded(patient, "E875")],
        "events:urinalysis": [(n, 1) for n in {ago(row.date) for row in rows_of(patient, Procedure)}],
        "cost:drugs": [(ago(row.date), row.cost) for row in set(fills)],
        "cost:inpatient": [(ago(row.end_date), row.cost) for row in stays if row.end_date <= INDEX],
        "episodes:inpatient": [(ago(row.date), 1) for row in stays],
        "episodes:hospital-days": [(n, 1) for row in stays for n in range(max(ago(row.end_date), 0), ago(row.date))],
    }.items():
        total, recent = sum(amount for _, amount in amounts), sum(amount for n, amount in amounts if n < 182)
        expected[name] = 365.25 * total / len(seen)
        expected[f"{name}:trend"] = 365.25 * (
            recent / max(recent_days, 90) - (total - recent) / (len(seen) - recent_days)
        )
    return expected


def test_windows_rates_trends_and_supplies_equal_a_day_by_day_count(made):
    for patient in sorted(set(made[1]) - {"new"}):
        expected = naive(patient)
        assert {name: made[1][patient].get(name, 0) for name in expected} == pytest.approx(expected, abs=1e-3), patient


def test_a_short_history_has_no_inflated_rate_and_no_trend(made):
    assert made[1]["new"]["events:aki"] == pytest.approx(365.25 / 90)
    assert "events:aki:trend" not in made[1]["new"]


def vector(features):
    return np.array([features.get(f"vector:diagnosis:{n}", 0) for n in range(1, 101)])


def test_a_vector_is_the_sum_of_codes_weighted_by_rarity_and_recency(made, folder):
    assert [path.name for path in (folder / "learnt").iterdir()] == ["diagnosis.npz"]
    with np.load(folder / "learnt/diagnosis.npz") as learnt:
        vectors = {name.split()[-1]: row for name, row in zip(learnt["codes"], learnt["vectors"], strict=True)}
    idf = {code: np.log(len(made[1]) / sum(bool(coded(each, code)) for each in made[1])) for code in CODES}
    for patient, features in made[1].items():
        expected = sum(
            vectors[{"N1832": "N183", "N184": "N184", "I509": "4289"}.get(code, CODES[code])]
            * idf[code]
            * 0.5 ** (n / 365)
            for code in CODES
            for n in coded(patient, code)
        )
        assert vector(features).any()
        assert vector(features) == pytest.approx(expected)


def test_vectors_serve_a_dataset_in_the_other_icd_version(made, folder, tmp_path):
    rows = [row._replace(code=CODES[row.code], system="ICD9CM") for row in rows_of("p03", Diagnosis)]
    _, features = built(imported(tmp_path, rows), folder / "learnt", learn=False)
    assert vector(features["p03"]) == pytest.approx(vector(made[1]["p03"]))


def test_later_events_change_no_feature_and_nothing_learnt(made, tmp_path):
    later = [
        row
        for patient in made[1]
        for row in (
            *(Diagnosis(patient, day(1), code) for code in ("A419", "N185", "N179", "E119")),
            Procedure(patient, day(1), "50200"),
            Medication(patient, day(1), "lisinopril", 30, 9),
            Encounter(patient, f"{patient}-later", day(1), day(3), "inpatient", 999),
            Enrollment(patient, day(500), day(600)),
        )
    ]
    assert built(imported(tmp_path, ROWS + later), tmp_path / "learnt")[1] == made[1]


def test_every_feature_with_a_value_leads_back_to_records(made, dataset):
    matrix, features = made
    assert 230 <= sum(not each.group for each in matrix.features) <= 250
    assert len({each.label for each in matrix.features}) == len(matrix.features)
    held = [each for each in matrix.features if each.name in features["p00"] and not each.name[-2:].isdigit()]
    with Source(dataset, END) as source:
        person = source.patients.set_index("patient_id")["person"]["p00"]
        found = {each.name: records_behind(source, person, day_number(INDEX), each) for each in held}
    assert all(len(records) and records["Date"].max() <= INDEX for records in found.values())
    assert set(found["cost:drugs"]["Value"]) == {"5.00"}


def test_vectors_are_the_same_when_histories_span_batches_and_no_file_is_left(made, dataset, folder, monkeypatch):
    monkeypatch.setattr(code_vectors, "_BATCH_ROWS", 5)
    before = set(dataset.folder.parent.iterdir())
    assert built(dataset, folder / "in-batches")[1] == made[1]
    assert set(dataset.folder.parent.iterdir()) <= before | {folder / "in-batches"}
