import json
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from ckd_core.access import site
from ckd_core.access.actors import guest, owner
from ckd_core.clinical.ckdpc import DECLINE
from ckd_core.clinical.ranges import risk_ranges
from ckd_core.cohorts.conditions import onset
from ckd_core.cohorts.records import timeline_at
from ckd_core.cohorts.source import day_number
from ckd_core.errors import Refused
from ckd_core.planning.budget import Assumptions, budget
from ckd_core.planning.forecast import ASSUMED_ERROR, Chances, Prospects, groups_of
from ckd_core.reports.document import Chart, Table, Text
from ckd_core.reports.population import board
from ckd_core.reports.population.board import budget_section
from ckd_core.scoring.care import region_of
from ckd_core.scoring.in_service import current_policy
from ckd_core.scoring.view import open_view
from ckd_core.statistics.follow_up import FollowUp, censoring_weights
from ckd_core.studies.files import load_study
from ckd_core.studies.horizons import FIVE_YEARS, TWO_YEARS
from ckd_core.tiers.policy import Cutoffs
from ckd_core.tiers.site_policy import Policy
from ckd_core.workflows.data.datasets import set_complete_through
from ckd_core.workflows.data.demo import make_demo
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.models.training import TrainingRequest, train_model
from ckd_core.workflows.population import capacity, planning
from ckd_core.workflows.population.cutoffs import why_not_on_worklist
from ckd_core.workflows.population.forecasting import prospects
from ckd_core.workspace import settings
from tests import made_up

KFRE = "kfre-4-north-america"


def opened(tmp_path, table):
    table.to_csv(tmp_path / "clinic.csv", index=False)
    import_dataset(owner(), [tmp_path / "clinic.csv"], "clinic")
    site.set_region(owner(), "north-america")
    return open_view(owner(), "clinic", KFRE)


@pytest.fixture
def view(tmp_path):
    table = made_up.registry(400)[["patient_id", "age", "male", "egfr", "acr_mg_g"]]
    return opened(tmp_path, table.assign(clinic=["<b>Tiny</b>"] * 7 + ["East"] * 150 + ["West"] * 243))


def test_cutoffs_say_when_they_will_not_reach_the_worklist(view):
    assert why_not_on_worklist(view) is None
    assert "Choose the horizon 5 years" in why_not_on_worklist(open_view(owner(), "clinic", KFRE, TWO_YEARS))
    # The equation for a fall in eGFR is in service too, but the worklist has no column for it.
    for model in ("kfre-4-uk", DECLINE.name):
        said = why_not_on_worklist(open_view(owner(), "clinic", model))
        assert f"shows kidney failure within 5 years by {view.model.label}" in said


def test_a_table_of_todays_patients_says_what_it_cannot_support(view):
    outlook = planning.outlook(view)
    forecast = outlook.forecasts[0]
    said = " ".join([*outlook.lacking, *forecast.cautions, *forecast.no_prevalence])
    for lack in ("No forecast of an eGFR under 60", "No forecast of prevalence", "factor of two"):
        assert lack in said


def expected(view):
    return dict(planning.forecast(view).new)[FIVE_YEARS].total


def cases(view):
    """The forecast for a table of past patients, which only the budget gives."""
    return planning.cost_policy(view, current_policy(view), Assumptions()).expected


def test_without_deaths_kfre_is_lowered_by_the_regions_life_table(tmp_path):
    men = pd.DataFrame({"patient_id": range(200), "age": 85, "male": 1, "egfr": 20, "acr_mg_g": 300})
    view = opened(tmp_path, men)
    # At a steady rate of failure, about three quarters of men of 85 are alive on the average day of five years.
    assert expected(view).count / view.today.risk(FIVE_YEARS).sum() == pytest.approx(0.75, abs=0.03)
    for region, named in (("north-america", "United States, 2019"), ("uk", "UK, 2017 to 2019")):
        site.set_region(owner(), region)
        page = planning.board_report(view, current_policy(view), current_policy(view), Assumptions())
        assert named in page
        assert "die sooner than a general table" in page


def test_local_deaths_lower_kfre_to_the_true_risk_with_no_trained_model(tmp_path):
    table = made_up.registry(6000, frailty_effect=0, death_rate=0.15)
    view, truth = opened(tmp_path, table), sum(table.attrs["true_risk_5y"])
    assert view.today.risk(FIVE_YEARS).sum() > 1.25 * truth
    assert cases(view) == pytest.approx(truth, rel=0.06)
    assert "life table" not in " ".join(planning.budget_cautions(view))


def test_patients_who_lack_only_an_acr_are_counted_and_widen_the_interval(tmp_path):
    table = made_up.registry(2000)[["patient_id", "age", "male", "egfr", "acr_mg_g"]].assign(on_krt=0)
    table.loc[1000:, "acr_mg_g"] = np.nan
    table.loc[1700:1799, "on_krt"], table.loc[1800:1899, "egfr"], table.loc[1900:, "age"] = 1, 75, np.nan
    view = opened(tmp_path, table)
    forecast = prospects(view.scoring, "north-america")
    assert np.flatnonzero(forecast.estimated).tolist() == list(range(1000, 1700))
    chances = forecast.new[FIVE_YEARS]
    assert np.array_equal(chances.values > 0, np.arange(2000) < 1700)
    as_if_known = Chances.of(chances.values, ASSUMED_ERROR).among(forecast.estimated)
    assert chances.among(forecast.estimated).high > as_if_known.high
    assert cases(view) == pytest.approx(expected(view).count)
    for public, number in ((False, "700 of"), (True, "About 700 of")):
        texts = [
            part.text
            for part in board.forecast_section(planning.forecast(view), [], public).parts
            if isinstance(part, Text)
        ]
        assert texts[0].startswith(number)
    waiting = capacity.awaiting_an_input(view, None, current_policy(view))
    assert 0 < waiting.in_top_tier < waiting.patients == (table["egfr"][1000:1700] >= 30).sum()


def test_a_list_in_which_nobody_has_a_risk_yet_has_a_forecast(tmp_path):
    table = made_up.registry(300)[["patient_id", "age", "male", "egfr", "acr_mg_g"]]
    table.loc[1:, "acr_mg_g"], table.loc[0, "egfr"] = np.nan, 90
    assert planning.forecast(opened(tmp_path, table)).counted.total.count == 299


def test_the_ckd_pc_equations_forecast_by_their_ranges_and_are_not_lowered_for_death_again(tmp_path):
    table = made_up.registry(300)[["patient_id", "age", "male", "egfr", "acr_mg_g"]].assign(diabetes=0)
    table.loc[200:, "egfr"] = 80
    outlook = planning.outlook(opened(tmp_path, table))
    decline = next(each for each in outlook.forecasts if each.outcome == DECLINE.outcome)
    ((_, cases),) = decline.new
    assert cases.total.count == pytest.approx(risk_ranges(DECLINE, table, 36)["expected"].sum())
    assert not [said for said in outlook.lacking if "CKD" in said]


def test_a_trained_model_counts_those_without_an_acr_too(tmp_path):
    table = made_up.registry(1000).drop(columns="heart_failure")
    opened(tmp_path, table)
    train_model(owner(), TrainingRequest("clinic", "local", "logistic", (FIVE_YEARS,)))
    today = table[["patient_id", "age", "male", "egfr"]].assign(acr_mg_g=table["acr_mg_g"][:500])
    today.to_csv(tmp_path / "today.csv", index=False)
    import_dataset(owner(), [tmp_path / "today.csv"], "today")
    view = open_view(owner(), "today", "local")
    assert planning.forecast(view).estimated == 500
    assert expected(view).count == pytest.approx(2 * np.nansum(view.today.risk(FIVE_YEARS)), rel=0.15)


def test_forecasts_of_the_uk_cohort_by_each_route(tmp_path, shared):
    raw = pd.read_csv(shared("data/uk-primary-care/cohort.csv"))
    today = raw[["id", "age", "male", "acr_mgmmol"]].assign(egfr=raw["epi"], under_nephrology=raw["neph_known"])
    outcomes = {"followup_days": (raw["time"] * 365.25).round(), "event": raw["rrt"], "death": raw["death"]}
    halved = today.assign(acr_mgmmol=raw["acr_mgmmol"].mask(np.random.default_rng(0).random(len(raw)) < 0.5))
    tables = {
        "deaths": today.assign(**outcomes),
        "table": today,
        "half-deaths": halved.assign(**outcomes),
        "half": halved,
    }
    site.set_region(owner(), "uk")
    views = {}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        import_dataset(owner(), [tmp_path / f"{name}.csv"], name)
        views[name] = open_view(owner(), name, "kfre-4-uk")
    past = views["deaths"].past
    observed = censoring_weights(past.follow_up, FIVE_YEARS.days) @ past.follow_up.event_by(FIVE_YEARS.days)
    found = {name: cases(view) for name, view in views.items()}
    print(f"Observed {observed:.0f}; ignoring death {past.risk(FIVE_YEARS).sum():.0f};", found)
    assert past.risk(FIVE_YEARS).sum() > 1.12 * observed
    assert [found["deaths"], found["table"]] == pytest.approx([observed] * 2, rel=0.07)
    # The plausible ACRs come from other populations, and run high in this one. docs/planning.md says by how much.
    assert [found["half-deaths"] / observed, found["half"] / observed] == pytest.approx([1.14, 1.10], abs=0.01)
    whole, half = (capacity.demand(views[name], None, current_policy(views[name]), False) for name in ("table", "half"))
    waiting = capacity.awaiting_an_input(views["half"], None, current_policy(views["half"]))
    print("To refer, with every ACR and with half:", whole, half, waiting)
    assert (half.backlog + waiting.in_top_tier) / whole.backlog == pytest.approx(1.23, abs=0.01)


def test_past_patients_have_no_forecast_but_a_budget_for_those_who_would_be_referred(tmp_path):
    table = made_up.registry(400).assign(under_nephrology=[0, 1] * 200)
    view = opened(tmp_path, table)
    with pytest.raises(Refused, match="past patients"):
        planning.outlook(view)
    draft = Policy(Cutoffs.of([0.1, 0.3]))
    found = planning.cost_policy(view, draft, Assumptions())
    referred = (view.today.risk(FIVE_YEARS) >= 0.3) | (table["egfr"] < 30) | (table["acr_mg_g"] >= 70 * 8.84)
    assert (found.policy, found.offered_visits) == ("draft (10%, 30%)", referred[::2].sum())
    assert "costed as if" in planning.board_report(view, current_policy(view), draft, Assumptions())


def test_a_cost_is_given_only_when_the_site_has_typed_all_of_its_prices(view):
    def costs(assumed):
        page = planning.board_report(view, current_policy(view), current_policy(view), assumed)
        return re.findall(r">((?:Total cost|Cost [a-z ]+))(?: \(GBP\))?<", page), page

    for assumed in (Assumptions(), Assumptions("GBP"), Assumptions(uptake_pct=50), Assumptions(visit_cost=150)):
        assert costs(assumed)[0] == []
    assert costs(Assumptions("GBP", 5, 150))[0] == ["Cost of tests and visits", "Cost per case found"]
    found, page = costs(Assumptions("GBP", 5, 150, 30_000, uptake_pct=50))
    assert "Total cost" in found
    assert "Visits per patient seen: 2 (placeholder); Uptake (%): 50;" in page


def test_prices_that_an_earlier_version_made_up_and_saved_are_dropped(view):
    old = {"currency": "GBP", "test_cost": 20.0, "visit_cost": 150.0, "dialysis_cost": 50_000.0, "tests_each": 4.0}
    old |= {"visits_each": 2.0, "uptake_pct": 60.0, "effect_pct": 35.0, "dialysis_pct": 90.0}
    settings.remember(owner().workspace.database, "budget:site:kidney failure:5y", old)
    assert planning.assumptions(view) == Assumptions("GBP", visit_cost=150, uptake_pct=60)
    planning.remember_assumptions(view, Assumptions("GBP", test_cost=20))
    assert planning.assumptions(view).test_cost == 20


def test_without_drug_records_nothing_is_counted_as_prevented_and_the_report_says_why(view):
    now = current_policy(view)
    assert planning.cost_policy(view, now, Assumptions()).cases == pytest.approx(expected(view).count)
    assert "which drugs patients take" in " ".join(planning.budget_cautions(view))
    assert "which drugs patients take" in planning.board_report(view, now, now, Assumptions())


def test_the_report_names_its_model_and_policy_and_has_no_small_cell(view):
    page = planning.board_report(view, current_policy(view), Policy(Cutoffs.of([0.1, 0.97])), Assumptions("EUR"))
    assert view.model.label in page
    assert "default cutoffs in force" in page
    assert "<b>Tiny" not in page
    cells = re.findall(r"<td[^>]*>(.*?)</td>", page)
    assert "*" in cells
    assert not [n for cell in cells for n in re.findall(r"\b\d[\d,]*", cell) if 1 <= int(n.replace(",", "")) <= 10]


def test_the_few_with_no_risk_do_not_follow_from_the_reports_forecast_and_its_measures(tmp_path):
    table = pd.DataFrame({"patient_id": range(200), "age": 60, "male": 1, "egfr": 30, "acr_mg_g": 400})
    table.loc[:4, "male"] = np.nan
    view = opened(tmp_path, table)
    page = planning.board_report(view, current_policy(view), current_policy(view), Assumptions())
    assert ">195<" in page and "90% or more" in page and "of 200" not in page


def test_assumptions_are_remembered_for_the_owner_alone(view):
    planning.remember_assumptions(view, Assumptions("EUR", test_cost=7))
    assert planning.assumptions(view) == Assumptions("EUR", test_cost=7)
    with pytest.raises(Refused, match="guest"):
        planning.remember_assumptions(type(view)(guest(), view.scoring, view.horizon), Assumptions())


def test_a_small_clinic_does_not_follow_from_its_region_or_a_chart():
    sizes = [8, 400, 60, 80]
    patients = pd.DataFrame({"clinic": np.repeat([*"abcd"], sizes), "region": np.repeat([*"NNSS"], sizes), "age": 60})
    everyone = np.full(len(patients), True)
    found = Prospects("x", "m", groups_of(patients), everyone, None, {TWO_YEARS: Chances.of(everyone / 2, 0)}, {})
    parts = board.forecast_section(found.added_up(), ["Clinic"], public=True).parts
    assert next(part for part in parts if isinstance(part, Table)).rows["Patients"].tolist()[:3] == ["548", "*", "*"]
    chart = next(part for part in parts if isinstance(part, Chart))
    assert json.loads(chart.figure.to_json())["layout"]["yaxis"]["ticktext"] == ["d"]


def test_two_policies_a_few_patients_apart_do_not_reveal_them():
    place, risk = np.arange(500), np.full(500, 0.4)
    first, second = (
        budget(name, risk, place < 200, place < top, Assumptions("", 1, 2, 3), True)
        for name, top in [("A", 100), ("B", 103)]
    )
    rows = budget_section("x", first, second, public=True).parts[1].rows.set_index("X")
    assert rows.loc["Patients offered visits"].tolist() == ["100", "*"]
    assert set(rows.loc[["Visits", "Cost of tests and visits", "Cost per case found", "Total cost"], "B"]) == {"*"}


@pytest.mark.full
def test_forecasts_from_records_cut_off_at_an_earlier_date_cover_what_then_happened():
    then, actor, covered = date(2019, 12, 31), owner(), []
    demo = make_demo(actor, 12_000)
    whole = open_view(actor, "demo", KFRE).scoring.source
    set_complete_through(actor, demo, then)
    onsets = load_study("population-onset").varied({"validation": {"later_period": False}})
    train_model(actor, TrainingRequest("demo", "failure", "logistic", (TWO_YEARS,)))
    train_model(actor, TrainingRequest("demo", "onset", study=onsets))
    for model in ("failure", "onset", KFRE):
        view = open_view(actor, "demo", model, as_of=then)
        forecast, horizon = prospects(view.scoring, region_of(actor, demo)), view.model.horizons[0]
        assert then + timedelta(horizon.days) < whole.through
        people, start = view.scoring.today.frame()["person"].to_numpy(), day_number(then)
        with whole.open() as source:
            timeline = timeline_at(source, view.scoring.study, np.full(source.contents.patients, float(start)))
            began = onset(source, view.scoring.study.outcome.any)[people] - start
        lost, death = np.fmin(timeline.observed_to[people] - start, 1000), timeline.death[people] - start
        # Those who stay stand in for those who leave, whose outcomes no record shows.
        weights = censoring_weights(FollowUp(np.fmin(lost, death), (death <= lost) * 1), horizon.days)
        case = forecast.counted & (began <= horizon.days)
        living = (case | forecast.has_it) & ~(death <= horizon.days)
        groups = [np.full(len(people), True)]
        groups += [(column == name).to_numpy() for _, column in forecast.groups.items() for name in column.unique()]
        for chances, happened in ((forecast.new[horizon], case), (forecast.prevalent[horizon], living)):
            pairs = [(chances.among(rows), round(weights[rows] @ happened[rows])) for rows in groups]
            covered += (inside := [found.low <= count <= found.high for found, count in pairs])
            print(model, *pairs[0], f"{sum(inside)} of {len(inside)}")
    print(f"Covered {sum(covered)} of {len(covered)}")
    assert np.mean(covered) >= 0.85
