"""A rule that fires on noise is as faulty as one that misses."""

import numpy as np
import pandas as pd
import pytest

from ckd_core.care.actions import URGENCIES, next_rules, open_rules
from ckd_core.care.rules import RULES, ActionKind, Urgency
from tests.care.clinics import findings_of
from tests.record_tables import day, imported_files

STEADY, DECLINING = 1500, 200
NOISE = 0.06
DAYS_APART = {"monthly": 30, "quarterly": 91, "six-monthly": 182, "yearly": 365, "irregular": None}
GUIDELINES = {"NICE": "uk", "KDIGO": "north-america"}
FOR_DECLINE = [rule.topic == "decline" and rule.kind is ActionKind.REFER for rule in RULES]


def days_tested(random, apart):
    """Over three years, newest first."""
    gaps = random.normal(apart, apart / 12, 40) if apart else random.exponential(120, 40) + 1
    days = np.cumsum([random.integers(0, 30), *gaps.round()])
    return -days[days <= 1125]


def population(folder, seed=0, steady=STEADY, declining=DECLINING):
    """Men of 60 with an eGFR of 20 to 110, who lose 0%, 25% or 40% of it over the year up to their newest result.

    Those who lose any start from 30 or more: below that, a true loss of 40% can meet neither of NICE's criteria.
    """
    random, series = np.random.default_rng(seed), []
    for schedule, apart in DAYS_APART.items():
        for loss, count in ((0, steady), (25, declining), (40, declining)):
            for number in range(count):
                days = days_tested(random, apart)
                usual = random.uniform(30 if loss else 20, 110)
                egfr = usual * (1 - loss / 100 * np.clip(1 + (days - days[0]) / 365, 0, 1))
                ratio = egfr / (142 * 0.9938**60)
                creatinine = 0.9 * ratio ** np.where(ratio < 1, -1 / 1.2, -1 / 0.302)
                measured = creatinine * (1 + random.normal(0, NOISE, len(days)))
                series.append((np.repeat(f"{schedule}_{loss}_{number}", len(days)), days, measured.round(2)))
    ids, days, values = map(np.concatenate, zip(*series, strict=True))
    dates = pd.Timestamp(day(0)) + pd.to_timedelta(days, unit="D")
    labs = pd.DataFrame({"patient_id": ids, "date": dates, "name": "Creatinine", "value": values, "unit": "mg/dL"})
    labs.to_parquet(folder / "labs.parquet")
    people = pd.DataFrame({"patient_id": pd.unique(ids), "birth_date": "1959-06-01", "sex": "M"})
    people.to_csv(folder / "patients.csv", index=False)
    return imported_files(folder / "dataset", folder / "labs.parquet", folder / "patients.csv")


def shares_of(dataset):
    """By guideline, loss and schedule."""
    tables = []
    for guideline, region in GUIDELINES.items():
        patients = findings_of(dataset, region)
        opened, groups = open_rules(patients), patients.facts.index.str.split("_")
        urgency, referred = URGENCIES[next_rules(opened)], opened[:, FOR_DECLINE].any(axis=1)
        table = {"guideline": guideline, "loss": groups.str[1].astype(int), "schedule": groups.str[0]}
        table |= {"alarmed": referred | (urgency == Urgency.TODAY), "noticed": referred | (urgency >= Urgency.SOON)}
        tables.append(pd.DataFrame(table))
    return pd.concat(tables).groupby(["guideline", "loss", "schedule"]).mean()


@pytest.fixture(scope="module")
def shares(tmp_path_factory):
    return shares_of(population(tmp_path_factory.mktemp("noise")))


@pytest.mark.parametrize("guideline", GUIDELINES)
@pytest.mark.parametrize("schedule", DAYS_APART)
def test_at_most_one_steady_patient_in_a_hundred_is_for_today_or_referred_for_decline(shares, guideline, schedule):
    assert shares.loc[(guideline, 0, schedule), "alarmed"] <= 0.01


@pytest.mark.parametrize("guideline", GUIDELINES)
def test_a_true_loss_of_two_fifths_in_a_year_is_referred_or_looked_at_soon(shares, guideline):
    caught = shares.loc[(guideline, 40)]
    assert caught.loc[["monthly", "quarterly"], "alarmed"].min() >= 0.9
    assert caught["noticed"].min() >= 0.8
