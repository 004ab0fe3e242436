"""Versions of dated records share their rows, and each can be had again."""

import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from ckd_core import api
from ckd_core.access import datasets
from ckd_core.access.actors import owner
from ckd_core.access.site import set_region
from ckd_core.errors import Damaged
from ckd_core.records.dataset import Dataset
from ckd_core.scoring.view import open_view
from ckd_core.simulate.population import write_population
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.data.reverting import revert_dataset
from ckd_core.workflows.data.updates import update_dataset
from ckd_core.workflows.site.backups import check_workspace
from tests.care.clinics import results
from tests.ingest.finishing.test_extracts import assert_same_tables
from tests.record_tables import Patient, day, egfr, written
from tests.workspace.stored.make import HERE

KFRE = "kfre-4-uk"


def stored_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def monthly(tmp_path, patients, months, whole_history):
    """The simulator's records up to some months before their end, and then an extract for each of those."""
    (everything := tmp_path / "everything").mkdir()
    write_population(everything, patients, 0)
    ends = pd.period_range(end="2022-12", periods=months + 1, freq="M").astype(str)
    for path in everything.glob("*.csv"):
        rows = pd.read_csv(path, dtype=str, keep_default_na=False)
        for at, end in enumerate(ends):
            month = rows["date"].str[:7] if "date" in rows else pd.Series(end, rows.index)
            (tmp_path / end).mkdir(exist_ok=True)
            wanted = month <= end if whole_history or not at else month == end
            rows[wanted].to_csv(tmp_path / end / path.name, index=False)
    return everything, [tmp_path / end for end in ends]


@pytest.mark.full
@pytest.mark.parametrize(
    ("patients", "months", "whole_history"),
    [(800, 3, True), (3000, 24, False), (3000, 24, True)],
)
def test_monthly_updates_take_under_twice_the_dataset(tmp_path, patients, months, whole_history):
    everything, extracts = monthly(tmp_path, patients, months, whole_history)
    import_dataset(owner(), extracts[:1], "clinic")
    for extract in extracts[1:]:
        newest = update_dataset(owner(), [extract], "clinic").dataset
    at_once = import_dataset(owner(), [everything], "at once")
    assert_same_tables(Dataset(newest.folder), Dataset(at_once.folder))
    assert stored_bytes(newest.folder.parent) < 2 * stored_bytes(at_once.folder)


@pytest.fixture
def four_versions(tmp_path):
    """Each has a copy of its folder as it first was."""
    set_region(owner(), "uk")
    copies = []
    for at, value in enumerate((50, 45, 40, 35)):
        rows = [row for name in "ab" for row in results(name, "acr", {30 * at: 300})]
        files = written(tmp_path / str(at), [*rows, Patient("a"), egfr("a", 30 * at, value), egfr("b", 30 * at, 30)])
        made = update_dataset(owner(), [files], "clinic").dataset if at else import_dataset(owner(), [files], "clinic")
        copies.append(Dataset(shutil.copytree(made.folder, tmp_path / f"copy{at}")))
    return datasets.versions(owner(), "clinic"), copies


@pytest.mark.full
def test_an_old_version_gets_its_tables_back_when_it_is_asked_for(four_versions):
    every, copies = four_versions
    assert [Dataset(each.folder).events_path.exists() for each in every] == [False, False, True, True]
    assert check_workspace(owner()) == []
    view = open_view(owner(), every[1], KFRE)
    assert view.today.frame(["egfr"])["egfr"].tolist() == [45, 30]
    assert_same_tables(view.source.files, copies[1])
    assert check_workspace(owner()) == []


@pytest.mark.full
def test_an_extract_after_a_revert_builds_on_the_restored_version_alone(four_versions, tmp_path):
    assert_same_tables(Dataset(revert_dataset(owner(), "clinic", 2).dataset.folder), four_versions[1][1])
    for at in (5, 6, 7):
        update_dataset(owner(), [written(tmp_path / str(at), [egfr("a", 30 * at, 40 + at)])], "clinic")
    back = Dataset(revert_dataset(owner(), "clinic", 6).dataset.folder)
    assert pd.read_parquet(back.measurements_path).query("person == 0 and measure == 'egfr'")["value"].tolist() == [
        50,
        45,
        45,
    ]
    assert check_workspace(owner()) == []


def test_the_same_records_zipped_again_make_no_version(four_versions, tmp_path):
    zipped = Path(shutil.make_archive(tmp_path / "again", "zip", tmp_path / "3" / "files"))
    done = update_dataset(owner(), [zipped], "clinic")
    assert (done.imported, done.dataset) == (False, four_versions[0][-1])
    (tmp_path / "3" / "files" / "labs.csv").write_text(f"patient_id,date,name,value\nstranger,{day(90)},eGFR,12\n")
    assert update_dataset(owner(), [tmp_path / "3" / "files"], "clinic").imported


def test_the_same_table_saved_again_makes_no_version(tmp_path):
    rows = ["patient_id,age,sex,egfr,acr_mg_g", "a,60,F,30,300", "b,70,M,45,30"]
    for name, text in {"first": "\n".join(rows), "again": "\r\n".join(rows), "next": "\n".join(rows) + "1"}.items():
        (tmp_path / f"{name}.csv").write_bytes(text.encode())
    import_dataset(owner(), [tmp_path / "first.csv"], "clinic")
    versions = [
        update_dataset(owner(), [tmp_path / f"{name}.csv"], "clinic").dataset.version for name in ("again", "next")
    ]
    assert versions == [1, 2]


@pytest.mark.full
def test_damage_to_an_earlier_extracts_rows_is_named_and_nothing_is_built_on_it(four_versions, tmp_path):
    rows = four_versions[0][0].folder / "staged" / "events"
    rows.write_bytes(rows.read_bytes()[:-20])
    with pytest.raises(Damaged, match="staged/events"):
        update_dataset(owner(), [written(tmp_path / "next", [egfr("a", 150, 20)])], "clinic")
    assert len(api.score("clinic", KFRE)) == 2


@pytest.mark.own_databases
def test_the_first_releases_records_take_updates_and_keep_their_own_tables(workspace_folder, tmp_path):
    with tarfile.open(HERE / "release-5bdddf0.tar.xz") as archive:
        archive.extractall(workspace_folder.parent, filter="data")
    released = datasets.find_dataset(owner(), "records")
    before, held = Dataset(released.folder).events_path.read_bytes(), Dataset(released.folder).contents
    patient = pd.read_parquet(Dataset(released.folder).patients_path).query("death_date.isna()")["patient_id"].iloc[0]
    for at in (1, 2, 3):
        (labs := tmp_path / f"labs{at}.csv").write_text(
            f"patient_id,date,name,value,unit\n{patient},{held.last_date},Potassium,4.{at},mmol/L\n"
        )
        newest = Dataset(update_dataset(owner(), [labs], "records").dataset.folder)
    assert newest.contents.kinds == held.kinds | {"lab": held.kinds["lab"] + 1}
    assert Dataset(released.folder).events_path.read_bytes() == before
    assert Dataset(revert_dataset(owner(), "records", released.version).dataset.folder).contents == held
