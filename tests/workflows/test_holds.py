import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from email import message_from_bytes, policy
from itertools import count

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from ckd_core import api
from ckd_core.access import datasets
from ckd_core.access.actors import guest, owner
from ckd_core.access.site import set_region
from ckd_core.errors import Forbidden, Refused
from ckd_core.ingest.doubts.extract import doubts_about
from ckd_core.ingest.proposal import NO_ANSWERS, Answers
from ckd_core.records.dataset import Dataset
from ckd_core.scoring.changes import earlier_risk
from ckd_core.scoring.view import open_view
from ckd_core.simulate.population import write_population
from ckd_core.workflows.clinic.alerts import alerts_of
from ckd_core.workflows.data import holds, importing
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.holds import Held
from ckd_core.workflows.data.updates import import_and_alert, update_dataset
from ckd_core.workflows.site.audit import Search, search_log
from ckd_core.workspace import settings
from tests.team import with_roles
from tests.workflows.test_updates import mail  # noqa: F401

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "patient_id": [f"{number:06}" for number in range(7301, 7341)],
        "name": [f"Canary {number}" for number in range(40)],
        "birth_date": [date(1945, 1, 20) + timedelta(97 * number) for number in range(40)],
        "sex": ["F", "M"] * 20,
    }
)
TABLE = PEOPLE.drop(columns="birth_date").assign(
    age=RANDOM.integers(60, 85, 40),
    egfr=RANDOM.integers(35, 58, 40),
    egfr_date="2024-03-05",
    acr_mg_mmol=RANDOM.uniform(4, 25, 40).round(1),
    potassium=4.5,
    haemoglobin_g_dl=RANDOM.uniform(11, 14, 40).round(1),
)
LATER = TABLE.assign(egfr=TABLE["egfr"] - 1, egfr_date="2024-04-05")
URGENT = [6.9, 6.8, *[4.5] * 38]
SHIFTED = LATER.assign(acr_mg_mmol=TABLE["acr_mg_mmol"] * 8.84, potassium=URGENT)


def labs(month, who=PEOPLE, acr=1.0, potassium=4.5, creatinine=1.0):
    random, size = np.random.default_rng(month), len(who)
    tests = {
        ("Creatinine", "umol/L"): 130 * random.lognormal(0, 0.04, size) * creatinine,
        ("Urine ACR", "mg/mmol"): 10 * random.lognormal(0, 0.3, size) * acr,
        ("Potassium", "mmol/L"): potassium,
    }
    days = [date(2024, month, 1 + number % 28) for number in range(size)]
    rows = (
        who[["patient_id"]].assign(date=days, name=name, value=each, unit=unit) for (name, unit), each in tests.items()
    )
    return pd.concat(rows).round({"value": 2})


def with_ids(table, respell):
    return table.assign(patient_id=table["patient_id"].map(respell))


def without_zeros(table):
    return with_ids(table, lambda each: each.lstrip("0"))


def strangers(table):
    return with_ids(table, lambda each: f"X{int(each) * 7}")


@pytest.fixture
def saved(tmp_path):
    numbers = count()

    def save(table=None, **tables):
        (folder := tmp_path / f"extract{next(numbers)}").mkdir()
        for name, rows in (tables or {"list": table}).items():
            rows.to_csv(folder / f"{name}.csv", index=False)
        return folder

    return save


@pytest.fixture
def table(saved):
    set_region(owner(), "uk")
    importing.import_dataset(owner(), [first := saved(TABLE)], "clinic")
    return first


@pytest.fixture
def records(saved):
    set_region(owner(), "uk")
    importing.import_dataset(owner(), [saved(patients=PEOPLE, labs=pd.concat(map(labs, (1, 2, 3))))], "clinic")


def update(path, **options):
    return update_dataset(owner(), [path], "clinic", **options)


def newest():
    return datasets.find_dataset(owner(), "clinic")


def waiting():
    return holds.open_holds(owner(), newest())


def assert_held(ckd, path, cause):
    done, workspace = ckd("update", path, "--name", "clinic"), owner().workspace
    assert (done.status, done.out) == (2, "") and "was held" in done.err and cause in done.err
    assert "Canary" not in done.err and "730" not in done.err
    assert newest().version == 1 and not alerts_of(owner(), newest())
    assert {each.dataset_id for each in workspace.cache.everything()} <= {newest().id}
    assert not list(workspace.scratch.iterdir())
    assert len(waiting()) == 1
    assert json.loads(ckd("update", path, "--name", "clinic", "--accept", "--json").out)["version"] == 2
    assert not waiting()


DOUBTFUL_TABLES = {
    "in mg/g were read as mg/mmol": SHIFTED,
    "in mg/mmol were read as mg/g": LATER.rename(columns={"acr_mg_mmol": "acr_mg_g"}),
    "Haemoglobin may have changed its unit: 16 of its": LATER.assign(haemoglobin_g_dl=[125] * 16 + [12.5] * 24),
    "40 of its 40 have lost their leading zeros": without_zeros(LATER),
    "4 of its 40 have lost their leading zeros": pd.concat([without_zeros(LATER[:4]), LATER[4:]]),
    "gained or lost '.0'": with_ids(LATER, lambda each: f"{int(each)}.0"),
    "spaces, punctuation or zeros": with_ids(LATER, lambda each: f"{each[:3]}-{each[3:]}"),
    "the dataset knows 0 of its 40 patients": strangers(LATER),
    "40 of its 40 patients have none": LATER.drop(columns="patient_id"),
    "far fewer patients: 20, where the dataset has 40": LATER[:20],
    "have an earlier date of eGFR": TABLE.assign(egfr_date="2023-03-05"),
    "have a lower age": TABLE.assign(age=TABLE["age"] - 1),
    "Urine ACR is given for 0%": LATER.drop(columns="acr_mg_mmol"),
    "past patients with their outcomes": LATER.assign(followup_days=700, event=[0, 1] * 20),
}


@pytest.mark.parametrize("cause", DOUBTFUL_TABLES)
def test_a_doubtful_table_is_held_until_it_is_accepted(table, saved, ckd, cause):
    assert_held(ckd, saved(DOUBTFUL_TABLES[cause]), cause)


DOUBTFUL_RECORDS = {
    "in mg/g were read as mg/mmol": {"labs": labs(4, acr=8.84)},
    "Creatinine may have changed its unit": {"labs": labs(4, creatinine=1 / 88.4)},
    "lost their leading zeros": {"patients": without_zeros(PEOPLE), "labs": without_zeros(labs(4))},
    "2 of its 2 have lost their leading zeros": {"labs": without_zeros(labs(4, PEOPLE[:2]))},
    "under another id": {"patients": strangers(PEOPLE[:9]), "labs": strangers(labs(4, PEOPLE[:9]))},
    "the dataset knows 0 of its 40": {"labs": strangers(labs(4))},
    "knows 0 of its 40 patients": {"patients": strangers(PEOPLE).drop(columns="name"), "labs": strangers(labs(4))},
    "older than the dataset": {"patients": PEOPLE, "labs": labs(1)},
    "it is a table with one row for each patient, and would replace dated records": {"list": TABLE},
}


@pytest.mark.parametrize("cause", DOUBTFUL_RECORDS)
def test_doubtful_records_are_held_until_they_are_accepted(records, saved, ckd, cause):
    assert_held(ckd, saved(**DOUBTFUL_RECORDS[cause]), cause)


def test_a_column_that_is_all_impossible_is_held_until_it_is_given_its_unit(table, saved):
    path = saved(LATER.assign(haemoglobin_g_dl=TABLE["haemoglobin_g_dl"] * 10))
    for accept in (False, True):
        with pytest.raises(Held, match="does not read as Haemoglobin"):
            update(path, accept=accept)
    assert len(waiting()) == 1
    assert update(path, answers=Answers({"haemoglobin_g_dl": "haemoglobin_g_l"})).imported and not waiting()


def test_records_do_not_replace_a_table_unasked(table, saved, ckd):
    assert_held(ckd, saved(patients=PEOPLE, labs=labs(4)), "it is dated records")


def test_ordinary_tables_are_taken(table, saved):
    ill = pd.concat([TABLE[:10].assign(egfr=9, acr_mg_mmol=TABLE["acr_mg_mmol"] * 8.84), TABLE[10:]])
    in_other_units = LATER.assign(acr_mg_g=TABLE["acr_mg_mmol"] * 8.84).drop(columns="acr_mg_mmol")
    turnover = pd.concat([LATER[8:], strangers(LATER[:8])])
    for each in (ill, LATER, in_other_units, turnover, pd.concat([LATER, strangers(LATER)])):
        assert update(saved(each)).imported


def test_ordinary_records_are_taken(records, saved):
    newcomers = strangers(PEOPLE[:12]).assign(name="New")
    for tables in (
        {"labs": labs(4, PEOPLE[:10], acr=8.84, creatinine=4, potassium=6.8)},
        {"labs": labs(4, newcomers[:4])},
        {"patients": newcomers, "labs": labs(5, newcomers)},
        {"patients": pd.concat([PEOPLE, newcomers]), "labs": labs(1, PEOPLE[:3], acr=1.5)},
        {"labs": labs(2, acr=1.1)},
        {"patients": PEOPLE.assign(clinic="North")},
        {"patients": PEOPLE, "labs": pd.concat(map(labs, (1, 2, 3, 6)))},
    ):
        assert update(saved(**tables)).imported


def test_no_month_of_the_synthetic_population_is_doubted(tmp_path, saved):
    write_population(tmp_path / "all", 1000)
    people, results = (pd.read_csv(tmp_path / "all" / f"{name}.csv", dtype=str) for name in ("patients", "labs"))
    month = results["date"].str[:7].clip(lower="2020-12")
    dataset = None
    for _, rows in list(results.groupby(month))[:7]:
        folder, before = saved(patients=people, labs=rows), dataset
        dataset = importing.import_dataset(owner(), [folder], "clinic", onto=before)
        assert not (before and doubts_about(Dataset(dataset.folder), Dataset(before.folder), adds=True))
    assert dataset.version == 7


def test_a_dump_that_is_always_mostly_of_other_people_is_taken(saved):
    def dump(month):
        others = (with_ids(labs(month), lambda each, ward=ward: f"{ward}{each}") for ward in "ABC")
        return pd.concat([labs(month), *others])

    importing.import_dataset(owner(), [saved(patients=PEOPLE, labs=dump(1))], "clinic")
    assert all(update(saved(labs=dump(month))).imported for month in (2, 3))


def test_impossible_results_that_were_accepted_do_not_hold_the_next_extract(records, saved):
    update(saved(labs=labs(4, creatinine=1 / 88.4)), accept=True)
    assert all(update(saved(labs=labs(month))).imported for month in (5, 6))


def test_notice_is_mailed_once_to_everyone_and_again_only_where_it_was_not_delivered(table, saved, ckd, mail):  # noqa: F811
    shifted = saved(SHIFTED)
    down = ckd("update", shifted, "--name", "clinic")
    assert down.status == 2 and "The notice of a hold for north@example.org was not delivered" in down.err
    assert ckd("update", "--name", "clinic").status == 3
    with mail:
        assert [ckd("update", *paths, "--name", "clinic").status for paths in ([], [shifted], [shifted])] == [0, 2, 2]
    assert sorted(to for to, _ in mail.received) == ["north@example.org", "south@example.org", "team@example.org"]
    message = message_from_bytes(mail.received[0][1], policy=policy.default)
    assert message["Subject"] == "Kidney risk: an extract was held, with 2 possible results for today"
    text = message.get_content()
    assert "changed its unit" in text and not any(word in text for word in ("Canary", "730", "6.9"))


def test_alerts_that_wait_are_mailed_though_the_extract_is_held(table, saved, mail):  # noqa: F811
    assert update(saved(LATER.assign(potassium=URGENT))).unfinished
    with mail, pytest.raises(Held):
        update(saved(LATER[:5]))
    assert message_from_bytes(mail.received[-1][1])["Subject"].endswith("new alerts, 2 for today")


def test_the_notice_of_unreadable_records_outlasts_a_small_update(records, saved):
    with pytest.raises(Held, match="cannot be read"):
        update(saved(labs=labs(4, potassium=URGENT).rename(columns={"value": "zzz"})))
    update(saved(labs=labs(4, PEOPLE[-1:])))
    assert len(waiting()) == 1
    update(saved(labs=labs(4, potassium=URGENT)))
    assert not waiting()


def test_only_urgent_results_that_the_worklist_lacks_are_counted(table, saved):
    update(saved(LATER.assign(potassium=URGENT)))
    for potassium, today in ((URGENT, 0), ([7.4, 6.8, 6.7, *URGENT[3:]], 2)):
        with pytest.raises(Held, match=f"{today} possible results for today"):
            update(saved(SHIFTED.assign(potassium=potassium)))


@pytest.mark.parametrize("unread", [without_zeros(labs(4, potassium=URGENT)), labs(4, creatinine=1 / 88.4)])
def test_results_that_no_rule_could_read_are_not_said_to_be_safe(records, saved, unread):
    with pytest.raises(Held, match="Not all the held results could be checked") as held:
        update(saved(labs=unread))
    assert "0 possible" not in str(held.value)
    update(saved(labs=labs(4, potassium=URGENT)))
    assert not waiting()


def test_a_later_table_ends_a_hold_and_so_does_deletion(table, saved):
    def keys():
        return settings.recall(owner().workspace.database, f"held:{first.id}")

    first = newest()
    for end in (lambda: update(saved(LATER)), lambda: delete_dataset(owner(), "clinic")):
        with pytest.raises(Held):
            update(saved(SHIFTED))
        assert keys()
        end()
        assert not keys()


def test_a_hold_of_records_outlasts_later_extracts_until_its_days_arrive(records, saved):
    with pytest.raises(Held):
        update(saved(labs=labs(4, acr=8.84, potassium=URGENT)))
    update(saved(labs=pd.concat([labs(4, PEOPLE[5:7]), labs(5)])))
    assert [hold.today for hold in waiting()] == [2]
    update(saved(labs=labs(4, potassium=URGENT)))
    assert not waiting()


def test_the_worklist_shows_a_hold_until_an_administrator_dismisses_it(table, saved):
    def page(actor, dataset):
        from pages.widgets.clinic.freshness import hold_notice

        hold_notice(actor, dataset)

    def shown(actor):
        return AppTest.from_function(page, args=(actor, newest()), default_timeout=60).run()

    assert not shown(owner()).error
    with pytest.raises(Held):
        update(shifted := saved(SHIFTED))
    clinician = with_roles("nurse", "clinician")
    seen = shown(clinician)
    assert "2 possible results for today" in seen.error[0].value and not seen.button
    for refused in (lambda: holds.dismiss(clinician, newest(), []), lambda: holds.open_holds(guest(), newest())):
        with pytest.raises(Forbidden):
            refused()
    assert not shown(owner()).button[0].click().run().error
    with pytest.raises(Held):
        update(shifted)
    assert not shown(clinician).error


def test_an_upload_is_held_and_its_acceptance_is_audited_but_an_import_replaces(table, saved):
    paths = [saved(SHIFTED)]
    with importing.trial(owner(), paths, "clinic") as tried:
        assert "changed its unit" in tried.doubts[0] and not waiting()
    with pytest.raises(Held):
        import_and_alert(owner(), paths, "clinic", NO_ANSWERS, False)
    assert import_and_alert(owner(), paths, "clinic", NO_ANSWERS, False, accept=True).version == 2
    logged = [detail.partition(".")[0] for detail in search_log(owner(), Search(text="changed its unit"))[1]["detail"]]
    assert logged == ["Accepted a doubtful extract", "Held an extract"]
    assert importing.import_dataset(owner(), [saved(LATER[:5])], "clinic").version == 3


def test_an_upload_that_replaces_records_is_judged_as_a_whole_list(records, saved):
    with importing.trial(
        owner(), [saved(patients=PEOPLE[:20], labs=labs(2, PEOPLE[:20], acr=8.84))], "clinic"
    ) as tried:
        fewer, older, unit = tried.doubts
    assert "far fewer" in fewer and "older" in older and "changed its unit" in unit


def test_an_unknown_name_is_refused_with_those_that_there_are(table, ckd):
    done = ckd("update", table, "--name", "clinc")
    assert done.status == 2 and "Choose from: clinic." in done.err and "ckd import" in done.err
    assert list(api.list_datasets()["dataset"]) == ["clinic"]


def test_the_same_table_twice_changes_nothing_and_an_earlier_one_is_held(table, saved):
    def change():
        return list(earlier_risk(open_view(owner(), "clinic", "kfre-4-uk")))

    update(second := saved(TABLE.assign(egfr=TABLE["egfr"] - 3)))
    before = change()
    assert not update(second).imported
    assert import_and_alert(owner(), [second], "clinic", NO_ANSWERS, False).version == 2
    assert change() == before
    with pytest.raises(Held, match="made version 1, which has since been replaced"):
        update(table)
    assert update(table, accept=True).dataset.version == 3
    assert import_and_alert(owner(), [table], "clinic", Answers({"name": "ignore"}), False).version == 4


def test_a_hidden_file_beside_it_does_not_make_an_extract_new(table):
    (table / ".DS_Store").write_bytes(b"\0")
    (table / "~$list.xlsx").write_bytes(b"\0")
    assert not update(table).imported


def test_the_same_records_twice_change_nothing(records, saved):
    april, may = saved(labs=labs(4)), saved(labs=labs(5))
    assert [update(each).dataset.version for each in (april, may, april, may)] == [2, 3, 3, 3]
    assert {import_and_alert(owner(), [each], "clinic", NO_ANSWERS, True).version for each in (april, may)} == {3}


@pytest.mark.parametrize("shape", ["table", "records"])
def test_an_undone_extract_does_not_slip_back_and_later_ones_can_be_taken_again(shape, request, saved, ckd):
    request.getfixturevalue(shape)
    if shape == "table":
        bad, good = saved(LATER.assign(potassium=URGENT)), saved(LATER)
    else:
        bad, good = saved(labs=labs(4, potassium=URGENT)), saved(labs=labs(5))
    raised = update(bad).alerts.raised + update(good).alerts.raised
    assert raised >= 2
    done = json.loads(ckd("revert", "clinic", "--to", 1, "--reason", "Haemolysed", "--json").out)
    assert done == {"dataset": "clinic", "version": 4, "restores": 1, "alerts_withdrawn": raised, "alerts_reopened": 0}
    for version in (4, 5):
        with pytest.raises(Held, match="made version 2, which was undone by a return to version 1"):
            update(bad)
        assert newest().version == version
        update(good)
    assert api.revert("clinic", 2).version == 6 and not update(bad).imported
    assert ckd("revert", "clinic", "--to", 9).status == 2


def test_an_import_made_during_an_update_waits_for_it_and_is_not_lost(records, saved):
    april, replacement = saved(labs=labs(4)), saved(patients=PEOPLE[:7], labs=labs(5, PEOPLE[:7]))
    begun, importer = threading.Event(), []

    def progress(*_):
        if not importer:
            importer.append(pool.submit(importing.import_dataset, owner(), [replacement], "clinic"))
            importer[0].add_done_callback(lambda _: begun.set())
            begun.wait(5)

    with ThreadPoolExecutor() as pool:
        assert update(april, progress=progress).dataset.version == 2
    assert (importer[0].result().version, datasets.contents(owner(), newest()).patients) == (3, 7)


def test_the_api_updates_from_dataframes(table):
    with pytest.raises(api.Held):
        api.update(SHIFTED, "clinic")
    with pytest.raises(Refused, match="True or False"):
        api.update(SHIFTED, "clinic", accept="no")
    done = api.update(LATER.assign(potassium=URGENT), "clinic")
    assert (done.version, done.imported.patients, done.alerts) == (2, 40, 2)
    assert api.update(LATER.assign(potassium=URGENT), "clinic").imported is api.update(None, "clinic").imported is None
    assert api.update(SHIFTED, "clinic", accept=True).version == 3


def test_check_names_damage_and_an_import_is_a_way_out(table, saved, ckd):
    assert json.loads(ckd("check", "--json").out) == {"whole": True, "damage": []} and api.check().empty
    importing.import_dataset(owner(), [table], "clinic", Answers({"name": "ignore"}))
    path = newest().folder / "baseline.parquet"
    path.write_bytes(path.read_bytes()[:100])
    done = ckd("check", "--json")
    assert done.status == 2 and "2/baseline.parquet" in done.err
    assert json.loads(done.out)["damage"] == api.check().to_dict("records") != []
    assert ckd("update", saved(LATER), "--name", "clinic").status == 2
    again = importing.import_dataset(owner(), [saved(LATER)], "clinic")
    assert "name" not in datasets.open_dataset(owner(), again).baseline_columns()
