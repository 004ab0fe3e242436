"""What holds for any patient: a worse result is never less urgent."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from ckd_core.access.site import set_region
from ckd_core.care.rules import RULES, Urgency
from ckd_core.scoring.care import open_clinic
from tests.care.clinics import clinic_of, results
from tests.record_tables import INDEX, Diagnosis, Encounter, Medication, Patient, day, written

PAIRS = 2000
MOST_ACR = 24_000
"""Far higher results are set aside at import as implausible."""
# The range of a patient's usual level, and the factor by which a result is worse at most.
TESTS = {
    "creatinine": (0.6, 6, 3),
    "egfr": (9, 110, 1 / 3),
    "potassium": (3.8, 6, 1.3),
    "acr": (5, 3000, 8),
    "bicarbonate": (16, 28, 0.6),
    "haemoglobin": (8, 15, 0.6),
}
CODES = {
    "E11.9": 0.35, "I10": 0.4, "N18.30": 0.3, "I50.9": 0.1, "Z94.0": 0.08, "Z99.2": 0.08, "N17.9": 0.1, "Z51.5": 0.05,
    "R54": 0.08, "Z33.1": 0.03, "R31.9": 0.08, "Q61.2": 0.03, "E10.9": 0.04, "I70.1": 0.03, "N18.6": 0.03,
}  # fmt: skip
DRUGS = {
    "ramipril": 0.55, "atorvastatin": 0.7, "dapagliflozin": 0.5, "finerenone": 0.15, "metformin": 0.08,
    "spironolactone": 0.06, "naproxen": 0.04, "furosemide": 0.1, "apixaban": 0.05, "gabapentin": 0.05,
}  # fmt: skip


def random_pair(random, name):
    """Two patients alike, but that the newest result of one test is worse in the second."""
    worsened = random.choice(list(TESTS), p=[0.35, 0.25, 0.12, 0.18, 0.05, 0.05])
    function = worsened if worsened in ("creatinine", "egfr") else random.choice(["creatinine", "egfr"])
    tests = {function, worsened, *(each for each in list(TESTS)[2:] if random.random() < 0.35)}
    newest, series = -random.choice([0, 5, 40, 100, 400, 800], p=[0.3, 0.25, 0.2, 0.1, 0.1, 0.05]), {}
    for test in sorted(tests):
        low, high, most = TESTS[test]
        gaps = random.choice([1, 5, 20, 60, 100, 200, 380], random.integers(0, 7 if test == function else 3))
        usual = np.exp(random.uniform(np.log(low), np.log(high)))
        spikes = np.where(random.random(len(gaps) + 1) < 0.12, random.uniform(0.3, 0.8), 0)
        values = usual * most ** (spikes + np.cumsum(random.normal(-0.02, 0.06, len(gaps) + 1)))
        series[test] = dict(zip(newest - np.cumsum([0, *gaps]), values.clip(max=MOST_ACR / 8).round(2), strict=True))
    step = TESTS[worsened][2] ** random.choice([random.uniform(0.01, 0.15), random.uniform(0.15, 1)])
    worse = series | {worsened: series[worsened] | {newest: round(series[worsened][newest] * step, 2)}}
    born, sex = date(2019 - random.integers(10, 96), 6, 1), random.choice(["F", "M"])
    others = [
        *(Diagnosis("", day(-int(random.choice([10, 70, 200, 900]))), code) for code in chosen(random, CODES)),
        *(Medication("", day(-int(random.choice([10, 60]))), drug) for drug in chosen(random, DRUGS)),
    ]
    for kind, share in (("nephrology", 0.3), ("inpatient", 0.1)):
        if random.random() < share:
            start = day(int(newest - random.choice([0, 30, 200, 500])))
            others.append(Encounter("", kind, start, start, kind))
    rows = []
    for patient, labs in ((f"{name}a", series), (f"{name}b", worse)):
        rows += [Patient(patient, born, sex), *(row for test in labs for row in results(patient, test, labs[test]))]
        rows += [row._replace(patient_id=patient) for row in others]
    return [row._replace(encounter_id=row.patient_id + row.type) if type(row) is Encounter else row for row in rows]


def chosen(random, shares):
    return [name for name, share in shares.items() if random.random() < share]


def paired_clinic(folder, seed, pairs):
    random = np.random.default_rng(seed)
    rows = [row for number in range(pairs) for row in random_pair(random, f"P{number:05}")]
    return clinic_of(folder / "workspace", [written(folder, rows)], None, INDEX)


def compared(clinic):
    """Each pair's urgencies and open rules."""
    rows = np.argsort(clinic.care.column("patient_id"))
    names = np.array([rule.name for rule in RULES])
    urgency, opened = clinic.care.column("urgency")[rows], [" ".join(names[row]) for row in clinic.care.opened(rows)]
    return pd.DataFrame(
        {"before": urgency[::2], "after": urgency[1::2], "was_open": opened[::2], "is_open": opened[1::2]},
        clinic.care.column("patient_id")[rows][::2],
    )


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    clinic = paired_clinic(tmp_path_factory.mktemp("pairs"), 0, PAIRS)
    found = {None: compared(clinic)}
    for region in ("uk", "north-america"):
        set_region(clinic.actor, region)
        found[region] = compared(open_clinic(clinic.actor, clinic.dataset))
    return found


@pytest.mark.parametrize("region", [None, "uk", "north-america"])
def test_making_the_newest_result_worse_never_lowers_the_urgency(pairs, region):
    found = pairs[region]
    assert len(found) == PAIRS
    assert found["before"].value_counts().reindex(list(Urgency)).min() > 50
    assert (found["after"] > found["before"]).sum() > 300
    assert found[found["after"] < found["before"]].to_dict("index") == {}
