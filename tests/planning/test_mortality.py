import numpy as np
import pandas as pd
import pytest

from ckd_core.planning.mortality import LifeTable, Mortality, life_table, local_deaths
from ckd_core.statistics.follow_up import FollowUp
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS

UK = life_table("uk")


@pytest.mark.parametrize(
    ("region", "age", "women", "men"),
    [("uk", 0, 83.1, 79.4), ("uk", 65, 21.1, 18.8), ("north-america", 0, 81.4, 76.3)],
)
def test_the_tables_give_the_life_expectancy_in_their_makers_reports(region, age, women, men):
    years = np.arange(0.05, 120, 0.1)
    for male, published in enumerate((women, men)):
        hazard = life_table(region).hazard(np.full(len(years), age), np.full(len(years), male), years)
        assert np.exp(-hazard).sum() / 10 == pytest.approx(published, abs=0.06)


def test_death_lowers_a_risk_as_worked_by_hand():
    # Equal hazards of log 2 over five years: three quarters have one or the other, half of them each.
    steady = Mortality(LifeTable("", "", np.full((2, 101), np.log(2) / 5)))
    patients = pd.DataFrame({"age": [60.5, 104, 60, 60], "male": 1})
    found = steady.before_death({FIVE_YEARS: np.array([0.5, 0.5, 0, np.nan])}, patients)
    assert found[FIVE_YEARS] == pytest.approx([0.375, 0.375, 0, np.nan], nan_ok=True)


def test_a_certain_outcome_stays_a_probability_that_never_falls():
    found = Mortality(UK).before_death({TWO_YEARS: np.ones(1), FIVE_YEARS: np.ones(1)}, pd.DataFrame({"age": [90]}))
    # Certainty is taken as 1 - 2 ** -53, over two years. Nearly all then have the outcome or die in the first.
    outcome, death = np.log(2**53) / 2, UK.hazards[0, 90]
    assert found[TWO_YEARS][0] == found[FIVE_YEARS][0] == pytest.approx(outcome / (outcome + death))


def years_to_death(random, patients, multiple):
    """Month by month, straight from the table's rates."""
    ages = np.minimum(patients["age"].to_numpy()[:, None] + np.arange(72) / 12, 100).astype(int)
    monthly = UK.hazards[patients["male"].to_numpy()[:, None], ages] / 12 * np.reshape(multiple, (-1, 1))
    months = (monthly.cumsum(axis=1) < random.exponential(size=(len(patients), 1))).sum(axis=1)
    return (months + random.random(len(patients))) / 12


def test_lowered_risks_match_simulated_lives():
    random, patients = np.random.default_rng(0), pd.DataFrame({"age": np.full(100_000, 88), "male": 1})
    # The outcome's hazard rises with time, as KFRE's does.
    failure, death = 7 * random.weibull(1.3, len(patients)), years_to_death(random, patients, 1)
    ignoring = {each: np.array([np.mean(failure <= each.months / 12)]) for each in (TWO_YEARS, FIVE_YEARS)}
    for horizon, risk in Mortality(UK).before_death(ignoring, patients[:1]).items():
        happened = np.mean((failure <= horizon.months / 12) & (failure < death))
        assert risk[0] == pytest.approx(happened, rel=0.03)
        assert ignoring[horizon][0] > 1.12 * happened


def followed(random, size):
    patients = pd.DataFrame(
        {
            "age": random.integers(50, 95, size),
            "male": random.integers(0, 2, size),
            "egfr": random.uniform(10, 60, size),
        }
    )
    multiple = 1.5 * np.exp(-0.2 * (patients["age"] - 75) / 10 - 0.4 * (patients["egfr"] - 45) / 15)
    years = np.array(
        [random.exponential(8, size), random.exponential(20, size), years_to_death(random, patients, multiple)]
    )
    return patients, FollowUp(years.min(axis=0) * 365.25, years.argmin(axis=0))


def test_local_deaths_recover_the_rates_that_made_them_despite_loss_and_outcomes():
    found = local_deaths(UK, *followed(np.random.default_rng(0), 40_000), FIVE_YEARS)
    assert (found.intercept, *found.slopes) == pytest.approx((np.log(1.5), -0.2, 0, -0.4), abs=0.05)


def test_a_few_deaths_are_not_learnt_from():
    assert local_deaths(UK, *followed(np.random.default_rng(0), 40), FIVE_YEARS) is None
