import numpy as np
import pytest

from ckd_core.ingest.doubts.results import unit_shift

# A typical result, its spread between patients, and its change from test to test in a noisy clinic, on the log scale.
NOISY = {
    "egfr": (40, 0.4, 0.2),
    "creatinine_mg_dl": (1.6, 0.4, 0.2),
    "acr_mg_g": (150, 1.3, 0.9),
    "pcr_mg_g": (400, 1.0, 0.7),
    "phosphate_mg_dl": (3.8, 0.15, 0.25),
    "haemoglobin_g_dl": (12, 0.12, 0.1),
    "hba1c_pct": (7, 0.15, 0.12),
    "weight_kg": (80, 0.2, 0.04),
    "potassium": (4.5, 0.1, 0.1),
}
WORSE = {"egfr": 0.25, "creatinine_mg_dl": 4, "acr_mg_g": 8.84, "pcr_mg_g": 8.84, "phosphate_mg_dl": 3}
WORSE |= {"haemoglobin_g_dl": 0.62, "hba1c_pct": 1.6, "weight_kg": 1.1, "potassium": 1.5}


def month(measure, patients, random):
    typical, spread, noise = NOISY[measure]
    before = typical * np.exp(random.normal(0, spread, patients))
    return before, before * np.exp(random.normal(0, noise, patients))


@pytest.mark.parametrize("measure", NOISY)
def test_at_most_one_noisy_month_in_a_thousand_is_held_even_with_a_few_very_ill_patients(measure):
    random, held = np.random.default_rng(0), 0
    for patients in (5, 15, 20, 30, 40, 60, 100, 1000):
        for _ in range(250):
            before, now = month(measure, patients, random)
            now[: max(5, patients // 20)] *= WORSE[measure]
            held += bool(unit_shift(measure, before, now))
    assert held <= 2


@pytest.mark.parametrize(
    ("measure", "factor", "cause"),
    [
        ("acr_mg_g", 8.84, "in mg/g were read as mg/mmol"),
        ("acr_mg_g", 1 / 8.84, "in mg/mmol were read as mg/g"),
        ("pcr_mg_g", 0.001, "in g/g were read as mg/g"),
        ("phosphate_mg_dl", 1 / 3.097, "in mmol/L were read as mg/dL"),
        ("haemoglobin_g_dl", 1 / 1.611, "in mmol/L were read as g/dL"),
        ("weight_kg", 2.2, "in lb were read as kg"),
        ("egfr", 0.1, "times lower"),
    ],
)
def test_forty_noisy_patients_show_a_wrong_unit(measure, factor, cause):
    random = np.random.default_rng(1)
    found = [
        unit_shift(measure, before, now * factor) for before, now in (month(measure, 40, random) for _ in range(300))
    ]
    assert sum(cause in (each or "") for each in found) >= 294


def test_one_laboratory_of_two_may_change_its_unit_alone():
    before, now = month("acr_mg_g", 400, np.random.default_rng(2))
    now[::2] *= 8.84
    assert "mg/g were read as mg/mmol" in unit_shift("acr_mg_g", before, now)


def test_illness_that_is_no_units_factor_is_not_taken_for_one():
    before, _ = month("acr_mg_g", 40, np.random.default_rng(3))
    assert unit_shift("acr_mg_g", before, before * 4) is None
    assert unit_shift("egfr", np.full(40, 50.0), np.full(40, 20.0)) is None
