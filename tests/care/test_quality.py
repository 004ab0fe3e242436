"""The measures of quality, against a naive recomputation and against the worklist."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access.actors import Role, owner
from ckd_core.care.findings import Findings
from ckd_core.care.quality import MEASURES, NOT_COUNTED, standings
from ckd_core.care.state import past
from ckd_core.care.state.patients import state_of_records
from ckd_core.charts.quality import funnel_chart
from ckd_core.clinical.egfr import equations_of
from ckd_core.cohorts.source import Source
from ckd_core.reports.disclosure import EXACT, HIDDEN, Disclosure
from ckd_core.reports.document import Table, as_text
from ckd_core.reports.population.quality import percent, practice_table, without_small_counts
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.quality import quality_of
from ckd_core.workflows.clinic.worklist import Filters, Listed, open_worklist
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.population import care_quality
from ckd_core.workflows.population.care_quality import Gap, gap_patients
from tests.care import naive_quality as naive
from tests.care.clinics import clinic_of
from tests.cohorts import messy
from tests.record_tables import INDEX, Diagnosis, Encounter, Lab, Procedure, day, egfr, imported, written
from tests.team import with_roles

ROWS = naive.population(seed=0, count=900)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("practices")
    return clinic_of(folder / "workspace", [naive.files(folder, ROWS)], None, INDEX)


@pytest.fixture
def quality(clinic):
    return quality_of(clinic.actor, clinic.dataset)


def of_rows(folder, rows):
    return quality_of(owner(), import_dataset(owner(), [written(folder, rows)], "few", complete_through=INDEX))


def reasons(quality):
    return {each.measure.name: each.why_not for each in care_quality.results(quality)}


@pytest.mark.parametrize("region", [None, "uk", "north-america"])
def test_every_measure_equals_a_naive_recomputation_in_every_quarter(quality, region, monkeypatch):
    if region == "uk":
        monkeypatch.setattr(past, "_ROWS_AT_ONCE", 2500)
    patients, numerators, denominators = defaultdict(list), Counter(), Counter()
    for row in ROWS:
        patients[row.patient_id].append(row)
    for rows in patients.values():
        for end in (*naive.QUARTER_ENDS, INDEX):
            for measure, met in naive.measured(rows, end, region).items():
                key = measure, rows[0].clinic or "Not recorded", end
                numerators[key] += met
                denominators[key] += 1
    found = {row[:3]: row[3:] for row in replace(quality, region=region).by_quarter().itertuples(index=False)}
    assert found == {key: (numerators[key], size) for key, size in denominators.items()}
    last_quarter = {
        (each.measure.name, practice, naive.QUARTER_ENDS[-1]): (met, size)
        for each in care_quality.past_results(replace(quality, region=region), naive.QUARTER_ENDS[-1])
        for practice, met, size in each.practices.itertuples()
    }
    assert last_quarter == {key: counts for key, counts in found.items() if key[2] == naive.QUARTER_ENDS[-1]} != {}
    for counts in (numerators, denominators - numerators):
        assert all(sum(count for key, count in counts.items() if key[0] == name) > 40 for name in MEASURES)


def test_a_past_day_gives_what_the_whole_state_would_with_another_future(tmp_path):
    """These histories have injuries, dialysis that ends, grafts and gaps in enrolment."""
    rows, equations = messy.World(1, True).rows(), equations_of("uk")
    changed = messy.with_another_future(rows, defaultdict(lambda: INDEX), seed=3)
    with Source(imported(tmp_path / "then", changed), INDEX) as source:
        whole = state_of_records(source, INDEX, equations).to_pandas()
    with Source(imported(tmp_path / "now", rows), messy.END) as source:
        (brief,) = past.past_states(source, [day(-91), INDEX, day(200)], equations)
    brief = brief[brief["index_date"] == pd.Timestamp(INDEX)]
    assert len(brief) < len(whole)
    for measure in MEASURES.values():
        found = np.full(len(whole), NOT_COUNTED)
        found[brief["person"]] = standings(measure, Findings(brief, "uk"))
        assert found.tolist() == standings(measure, Findings(whole, "uk")).tolist(), measure.name
        assert found.any() or measure.name == "blood-pressure"


@pytest.mark.parametrize("name", ["ckd-coded", "ras-inhibitor", "sglt2-inhibitor", "statin", "blood-pressure"])
def test_a_gap_is_just_the_patients_with_that_action_on_the_worklist(clinic, name):
    gap = gap_patients(clinic, Gap(name))
    assert gap.any()
    assert gap.tolist() == clinic.care.column(f"rule:{MEASURES[name].rule}").tolist()


@pytest.mark.parametrize("name", ["acr-tested", "egfr-tested", "diabetes-kidney-tested"])
def test_everyone_in_a_gap_in_testing_has_a_test_to_order(clinic, name):
    assert set(clinic.care.column("test")[gap_patients(clinic, Gap(name))]) == {True}


def test_the_gap_in_referral_is_those_referred_late_who_are_alive(clinic, quality):
    late = quality.counts("late-referral")["numerator"].sum()
    assert 0 < gap_patients(clinic, Gap("late-referral")).sum() < late


def test_each_role_lists_only_the_patients_it_may_see(clinic, quality):
    root, gaps = clinic.actor.workspace.root, care_quality.results(quality)[0].gaps
    local = with_roles("local", Role.CLINICIAN, clinics=("oak",), root=root)
    assert care_quality.listable(clinic.actor, quality, "acr-tested").to_dict() == gaps.to_dict()
    assert care_quality.listable(local, quality, "acr-tested").to_dict() == {"Oak": gaps["Oak"]}
    for practice, count in {None: gaps["Oak"], "Oak": gaps["Oak"], "Elm": 0}.items():
        filters = Filters(Listed.EVERYONE, gap=Gap("acr-tested", practice))
        assert len(open_worklist(open_clinic(local, clinic.dataset), filters).rows) == count
    for role in (Role.ADMINISTRATOR, Role.RESEARCHER):
        actor = with_roles(role.value, role, root=root)
        assert care_quality.listable(actor, quality, "acr-tested").empty
        rows = care_quality.quality_table(actor, quality).rows
        shown = rows[rows["numerator"] != HIDDEN]
        assert 0 < len(shown) < len(rows)
        assert not {*shown["numerator"], *(shown["denominator"] - shown["numerator"])} & set(range(1, 11))


def test_a_download_gives_no_small_count_by_subtracting_measures_or_from_a_total():
    counts = [("acr", "Oak", 61, 143), ("coded", "Oak", 60, 142), ("coded", "Elm", 3, 90), ("coded", "Yew", 40, 90)]
    rows = pd.DataFrame(counts, columns=["measure", "clinic", "numerator", "denominator"]).assign(period_end=None)
    shown = without_small_counts(rows)[["numerator", "denominator"]].to_numpy().tolist()
    assert shown == [[60, 140], [60, 140], [HIDDEN, HIDDEN], [HIDDEN, HIDDEN]]


def test_a_total_that_is_a_few_patients_from_a_forecasts_is_given_as_a_range(clinic, quality):
    def share(difference):
        forecast_for = quality.standings("acr-tested") != NOT_COUNTED
        forecast_for[np.flatnonzero(forecast_for)[:difference]] = False
        (section,) = care_quality.quality_sections(clinic.actor, clinic.dataset, Disclosure(), [forecast_for])
        return section.parts[1].rows["Share"][0]

    result = care_quality.results(quality)[0]
    tens = int(10 * result.numerator / result.denominator)
    assert share(10) == f"{tens}0% to {tens}9%"
    assert share(0) == f"{result.share} of {result.denominator:,}"


def test_each_split_divides_the_same_patients(quality):
    total = quality.counts("statin").sum().tolist()
    splits = {split: quality.counts("statin", split) for split in ("Age", "Sex", "Race", "Deprivation")}
    assert all(counts.sum().tolist() == total for counts in splits.values())
    assert list(splits["Deprivation"].index[[0, -1]]) == ["1 to 2 (most deprived)", "9 to 10 (least deprived)"]
    men = [row.patient_id for row in ROWS if getattr(row, "sex", None) == "M"]
    counted = np.asarray(quality.state["patient_id"])[quality.standings("statin") != NOT_COUNTED]
    assert splits["Sex"]["denominator"]["Male"] == len(set(counted) & set(men))


def test_the_board_report_hides_small_counts_and_what_would_give_them_away(clinic, quality):
    def tables(disclosure):
        (section,) = care_quality.quality_sections(clinic.actor, clinic.dataset, disclosure)
        return [part.rows for part in section.parts if isinstance(part, Table)]

    (totals, cells), (_, exact) = tables(Disclosure()), tables(EXACT)
    assert HIDDEN not in exact.to_numpy()
    assert HIDDEN not in totals["Share"][0]
    hid = 0
    for result in care_quality.results(quality):
        met = result.practices["numerator"]
        small = met.between(1, 10) | (result.practices["denominator"] - met).between(1, 10)
        if result.label in cells:
            hidden = cells.set_index("Practice")[result.label] == HIDDEN
            assert hidden[small.index[small]].all()
            assert hidden.sum() != 1
            hid += hidden.sum()
    assert 0 < hid < cells.size / 2


def test_a_quarter_whose_year_began_before_the_results_is_left_out(tmp_path):
    rows = [Diagnosis("A", day(-2000), "N18.30"), *(egfr("A", -ago, 40) for ago in range(0, 500, 60))]
    quality = of_rows(tmp_path, rows)
    tested = quality.by_quarter().query("measure == 'egfr-tested'")
    assert tested.to_numpy().tolist() == [
        ["egfr-tested", "All patients", end, 1, 1] for end in (date(2019, 9, 30), INDEX)
    ]
    assert "up to June 2019 are not measured" in as_text(care_quality.trend(quality, "egfr-tested", None))
    assert reasons(quality)["acr-tested"] == "It needs urine ACR tests, which these data lack."
    assert reasons(quality)["statin"] == "It needs a record of who takes a statin, which these data lack."


def test_a_last_period_with_records_still_to_come_says_so(quality):
    early = replace(quality, source=replace(quality.source, through=date(2019, 9, 15)))
    assert early.quarter_ends[-1] == date(2019, 6, 30)
    assert "after 15 Sep 2019 seem incomplete" in care_quality.period(early)
    assert "incomplete" not in care_quality.period(quality)


def test_a_few_months_of_results_are_not_a_year_without_tests(tmp_path):
    rows = [Diagnosis(who, day(-2000), "N18.30") for who in "AB"] + [
        Lab("A", day(-n), "ACR", 9, "mg/g") for n in (0, 99)
    ]
    quality = of_rows(tmp_path, rows)
    assert reasons(quality)["acr-tested"] == "It needs 12 months of labs, and these begin in September 2019."
    assert quality.by_quarter().empty


def test_dialysis_begins_with_its_first_session_not_the_one_that_confirms_it(tmp_path):
    rows = [Diagnosis("C", day(-900), "I10"), Encounter("C", "C", day(-900), day(-900), "outpatient")]
    for who, seen in {"A": -189, "B": -190}.items():
        rows += [Procedure(who, day(offset), "90935") for offset in (-700, -100, -60, 0)]
        rows.append(Encounter(who, who, day(seen), day(seen), "nephrology"))
    assert of_rows(tmp_path, rows).counts("late-referral").to_numpy().tolist() == [[1, 2]]


def test_the_command_measures_a_table_before_a_region_is_set(ckd, tmp_path):
    table = "patient_id,age,sex,egfr,acr_mg_g,statin\nA,70,F,40,50,yes\nB,71,M,41,,no\nC,72,F,42,,\nD,73,M,95,5,no\n"
    (tmp_path / "table.csv").write_text(table)
    api.import_data(tmp_path / "table.csv", "table")
    said = json.loads(ckd("quality", "table", "--out", tmp_path / "out.csv", "--json").out)
    rows = pd.read_csv(tmp_path / "out.csv")
    assert list(rows) == ["measure", "clinic", "period_end", "numerator", "denominator"]
    assert set(rows["period_end"]) == {said["as_of"]}
    found = rows.set_index("measure")[["numerator", "denominator"]].apply(tuple, axis=1).to_dict()
    assert found == {"acr-tested": (1, 3), "egfr-tested": (3, 3), "statin": (1, 2)}
    assert "blood pressures" in said["measures"]["blood-pressure"]["not_measured"]
    twin = api.quality("table")
    assert twin["numerator"].tolist() == rows["numerator"].tolist()
    assert set(twin.attrs["not_measured"]) == set(MEASURES) - set(found)


def test_a_funnel_of_hundreds_names_only_the_furthest_and_the_chosen():
    practices = pd.DataFrame({"numerator": [*[50] * 295, 1, 2, 3, 4, 5], "denominator": 100}).rename(index="P{}".format)
    for name, verdict in {"acr-tested": "Worse", "late-referral": "Better"}.items():
        points = {each.name: each for each in funnel_chart(MEASURES[name], practices, "P7").data if each.text}
        assert {key: list(filter(None, each.text)) for key, each in points.items()} == {
            "Within chance": ["P7"],
            verdict: ["P295", "P296", "P297"],
        }
        assert len(points[verdict].x) == 5


def test_rounding_never_makes_everyone_or_nobody():
    assert [percent(met, 1000) for met in (0, 1, 420, 999, 1000)] == ["0%", "<1%", "42%", ">99%", "100%"]


@pytest.mark.full
def test_the_spread_in_acr_testing_among_the_hard_patients_is_marked(shared):
    dataset = import_dataset(owner(), [shared("cases/hard-patients/tables")], "hard")
    result = care_quality.results(quality_of(owner(), dataset))[0]
    table = practice_table(result).set_index("Practice")
    assert table["Share"].max() > 4 * table["Share"].min()
    assert table["Compared"][["Yew Medical", "Oak Surgery"]].tolist() == ["Worse", "Better"]
