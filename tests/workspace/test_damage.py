"""Files that are cut, emptied, changed or missing: each is named, and all else works."""

import json
import shutil
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from ckd_core import api
from ckd_core.access.actors import owner
from ckd_core.access.datasets import find_dataset, open_dataset
from ckd_core.errors import Damaged
from ckd_core.records.dataset import COMPACTED
from ckd_core.scoring.in_service import views_in_service
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.jobs.faults import naming_damage
from ckd_core.workflows.site.backups import check_workspace
from ckd_core.workflows.site.people import known_clinics
from ckd_core.workspace import seals
from ckd_core.workspace.damage import Flaw
from ckd_core.workspace.seals import SEAL, STAMP
from ckd_core.workspace.shelf import Shelf, reseal
from tests.made_up import registry
from tests.workspace.stored.make import HERE

pytestmark = pytest.mark.own_databases

KFRE = ("--model", "kfre-4-uk")


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


HARMS = {
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "emptied": lambda path: path.write_bytes(b""),
    "flipped": lambda path: path.write_bytes(flipped(path.read_bytes())),
    "missing": lambda path: path.unlink(),
}


@contextmanager
def harmed(path, harm):
    """Gives the file's name within the workspace."""
    content = path.read_bytes()
    HARMS[harm](path)
    yield path.relative_to(owner().workspace.root).as_posix()
    path.write_bytes(content)


def files_of(artefact):
    return [path for path in sorted(artefact.folder.rglob("*")) if path.is_file() and path.stat().st_size]


def named():
    return [each.path for each in check_workspace(owner())]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two versions of `clinic`, and `other`, on which the second version of the model `own` is in service."""
    folder = tmp_path_factory.mktemp("built")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CKD_WORKSPACE", str(folder / "workspace"))
        api.site(region="uk")
        for name, egfr in [("clinic", 32), ("clinic", 30)]:
            (folder / "list.csv").write_text(f"patient_id,age,sex,egfr,acr_mg_mmol\na,50,M,{egfr},40\nb,60,F,25,9\n")
            import_dataset(owner(), [folder / "list.csv"], name)
        api.import_data(registry(500), "other")
        for _ in range(2):
            api.train("other", "own", learner="logistic", horizons=["2y"])
        api.service("other", "own/logistic", "Test")
    return folder


@pytest.fixture
def site(built, workspace_folder):
    shutil.copytree(built / "workspace", workspace_folder)
    return owner().workspace


@pytest.fixture
def released(tmp_path):
    with tarfile.open(HERE / "release-5bdddf0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")


@pytest.mark.parametrize("harm", HARMS)
def test_each_damaged_file_of_a_dataset_is_named_and_no_older_version_serves(harm, site, tmp_path, ckd):
    assert named() == []
    for path in files_of(site.datasets.versions("clinic")[-1]):
        with harmed(path, harm) as name:
            assert named() == [name]
            for command in (["score", "clinic", *KFRE, "--out", tmp_path / "o.csv"], ["backup", tmp_path / "b.zip"]):
                result = ckd(*command)
                assert (result.status, name in result.err) == (2, True)
            with pytest.raises(Damaged, match="Version 2 of the dataset 'clinic' is damaged"):
                api.worklist("clinic")
            assert len(api.score("other", "own")) == 500
            listed = {each["dataset"]: each for each in json.loads(ckd("datasets", "--json").out)["datasets"]}
            assert (listed["clinic"]["version"], name in listed["clinic"]["damage"]) == (2, True)
            assert (listed["other"]["patients"], listed["other"]["damage"]) == (500, None)
            assert name in ckd("datasets").out
            assert known_clinics(owner()) == []
    assert list(tmp_path.glob("*.*")) == []


def test_no_flipped_bit_in_a_stamp_goes_unseen_or_passes_for_a_newer_release(site):
    path = site.datasets.versions("clinic")[-1].folder / STAMP
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(content := whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        newest = site.datasets.versions("clinic")[-1]
        assert (newest.version, len(newest.damage()), seals.is_newer(content)) == (2, 1, False)


@pytest.mark.parametrize("version", [1, 2])
def test_a_missing_version_is_named(version, site):
    shutil.rmtree(folder := site.datasets.versions("clinic")[version - 1].folder)
    assert named() == [folder.relative_to(site.root).as_posix()]
    assert find_dataset(owner(), "clinic").version == 2


@pytest.mark.parametrize("lost", [[STAMP], [STAMP, SEAL], ["contents.json"], ["baseline.parquet"]])
def test_a_damaged_dataset_can_be_imported_over_reverted_and_deleted(lost, site, built, tmp_path, ckd):
    def spoil_newest():
        for name in lost:
            HARMS["cut"](site.datasets.versions("clinic")[-1].folder / name)

    for way_out in (["import", built / "list.csv", "--name", "clinic"], ["revert", "clinic", "--to", 1]):
        spoil_newest()
        result = ckd(*way_out)
        assert (result.status, result.err) == (0, "")
        assert ckd("worklist", "clinic", "--out", tmp_path / "o.csv").status == 0
    spoil_newest()
    assert (ckd("delete", "clinic", "--yes").status, named()) == (0, [])
    assert (len(list(site.datasets.folder.iterdir())), site.datasets.withdrawn()) == (1, [])


def test_a_dataset_with_no_stamp_left_keeps_its_name_and_is_deleted_with_its_models(site, ckd):
    for name in (STAMP, SEAL):
        (site.datasets.versions("other")[0].folder / name).unlink()
    with pytest.raises(Damaged, match=r"'other' is damaged: .*artefact\.json is missing"):
        api.worklist("other")
    assert (ckd("delete", "other", "--yes").status, site.models.everything(), named()) == (0, [], [])


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("file", [STAMP, SEAL, "card.json", "logistic/final/fit.json"])
def test_a_damaged_model_is_named_and_no_other_serves_for_it(file, harm, site, tmp_path, ckd):
    out = tmp_path / "o.csv"
    with harmed(site.models.versions("own")[-1].folder / file, harm) as name:
        for model in ("own", "own/logistic", "own/logistic@2"):
            result = ckd("score", "other", "--model", model, "--out", out)
            assert (result.status, name in result.err) == (2, True)
        with pytest.raises(Damaged, match=name):
            views_in_service(owner(), find_dataset(owner(), "other"))
        listed = ckd("worklist", "other", "--out", out, "--json")
        assert (listed.status, json.loads(listed.out)["model"], name in listed.err) == (0, None, True)
        assert ckd("score", "other", "--model", "own/logistic@1", "--out", out).status == 0
        assert (ckd("models", "other").status, api.worklist("clinic")["risk"].notna().all()) == (0, True)
        assert named() == [name]
    assert ckd("score", "other", "--model", "own", "--out", out).status == 0


def test_a_large_file_is_digested_only_when_reading_it_fails(site, tmp_path, ckd, monkeypatch):
    monkeypatch.setattr(seals, "DIGESTED_ON_OPENING_BYTES", 0)
    newest = site.datasets.versions("clinic")[-1]
    path = newest.folder / "baseline.parquet"
    path.write_bytes(path.read_bytes()[:-1] + b"2")
    assert newest.damage() == []
    result = ckd("score", "clinic", *KFRE, "--out", tmp_path / "o.csv")
    assert (result.status, "baseline.parquet does not match its checksum" in result.err) == (2, True)
    path.touch()
    with pytest.raises(Damaged, match=r"baseline\.parquet does not match"):
        api.score("clinic", "kfre-4-uk")


def test_a_failed_read_of_an_earlier_version_is_explained_too(site):
    earlier, newest = site.datasets.versions("clinic")
    HARMS["cut"](earlier.folder / "contents.json")
    with pytest.raises(Damaged, match=r"Version 1 .*contents\.json is cut short"), naming_damage():
        open_dataset(owner(), newest)
        json.loads((earlier.folder / "contents.json").read_bytes())


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("file", [STAMP, "table"])
def test_a_damaged_cached_result_is_left_out_and_still_goes_with_its_dataset(file, harm, site, ckd):
    def add():
        source = find_dataset(owner(), "clinic")
        return site.cache.add("risks", lambda folder: (folder / "table").write_text("patients"), source=source)

    HARMS[harm](add().folder / file)
    assert (site.cache.versions("risks"), named()) == ([], [])
    assert [add()] == site.cache.versions("risks")
    assert (ckd("delete", "clinic", "--yes").status, list(site.root.rglob("table"))) == (0, [])


def test_a_compacted_version_is_whole_without_its_tables_and_once_they_are_resealed(site):
    version = site.datasets.add("records", lambda folder: (folder / "events.parquet").write_text("first"))
    (version.folder / COMPACTED).touch()
    (version.folder / "events.parquet").unlink()
    assert named() == []
    (version.folder / "events.parquet").write_text("rebuilt")
    (version.folder / COMPACTED).unlink()
    assert len(named()) == 1
    reseal(version, ["events.parquet", "terms.parquet"])
    assert named() == []


@pytest.mark.parametrize("harm", ["cut", "missing"])
def test_what_a_release_stored_is_checked_by_reading_it(harm, released):
    workspace = owner().workspace
    assert named() == []
    newest = [each for shelf in (workspace.embeddings, workspace.reports) for each in shelf.latest()]
    newest += [workspace.datasets.versions(name)[-1] for name in ("clinic", "demo")]
    optional = {"extracts.txt", "layout.txt", "ckd.npy", "ckd_tree.npz"}
    for artefact in newest:
        for path in files_of(artefact):
            if path.name not in optional and path.parent.name != "exported":
                with harmed(path, harm) as name:
                    (now,) = (
                        each
                        for each in getattr(workspace, artefact.shelf).everything()
                        if each.folder == artefact.folder
                    )
                    assert [each.path for each in now.damage(thorough=True)] == [name]


def test_a_released_models_lost_stamp_or_cut_trees_are_named(released, tmp_path, ckd):
    models = owner().workspace.models
    with harmed(models.versions("logistic")[-1].folder / STAMP, "missing") as name:
        assert name in ckd("score", "clinic", "--model", "logistic", "--out", tmp_path / "o.csv").err
        assert name in ckd("worklist", "clinic", "--out", tmp_path / "o.csv").err
    with harmed(next(models.folder.rglob("trees.ubj")), "cut") as name:
        assert named() == [name.rpartition("/")[0]]


def test_a_cut_stamp_that_stops_an_upgrade_is_named(released, workspace_folder, ckd):
    HARMS["cut"](stamp := next(workspace_folder.glob(f"datasets/*/1/{STAMP}")))
    result = ckd("datasets")
    assert (result.status, stamp.relative_to(workspace_folder).as_posix() in result.err) == (2, True)


def test_a_damaged_database_is_named_and_not_backed_up(site, tmp_path, ckd):
    with site.database.reading() as connection:
        page = connection.exec_driver_sql("select rootpage from sqlite_master where name = 'marks'").scalar()
        size = connection.exec_driver_sql("pragma page_size").scalar()
    site.database._engine.dispose()
    with (site.root / "decisions.sqlite").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    assert named() == ["decisions.sqlite"]
    result = ckd("backup", tmp_path / "b.zip", "--allow-damage")
    assert (result.status, "decisions.sqlite" in result.err, (tmp_path / "b.zip").exists()) == (2, True, False)


def test_a_backup_of_damage_is_made_only_when_asked_and_says_so_when_restored(site, tmp_path, ckd, monkeypatch):
    HARMS["cut"](site.datasets.versions("clinic")[-1].folder / "baseline.parquet")
    (name,) = named()
    assert "--allow-damage" in ckd("backup", tmp_path / "b.zip").err
    made = ckd("backup", tmp_path / "b.zip", "--allow-damage", "--json")
    monkeypatch.setenv("CKD_WORKSPACE", str(tmp_path / "restored"))
    for result in (made, ckd("restore", tmp_path / "b.zip", "--json")):
        assert (result.status, "NOT WHOLE" in result.err) == (0, True)
        assert [each["path"] for each in json.loads(result.out)["damage"]] == [name]
    assert (named(), len(api.score("other", "own"))) == ([name], 500)


# Each also binds root: the one by a read-only mount, the other by running as an ordinary user.
READ_ONLY = {
    "mount": ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'],
    "permissions": ["unshare", "--map-user=1000", "sh", "-c", 'chmod -R a-w "$0" && exec "$@"'],
}


@pytest.mark.parametrize("by", READ_ONLY)
def test_a_read_only_workspace_is_backed_up_untouched(by, site, tmp_path, ckd, monkeypatch):
    def contents(root):
        return {path.relative_to(root): path.is_file() and path.read_bytes() for path in root.rglob("*")}

    def run(*command):
        return subprocess.run([*READ_ONLY[by], site.root, *command], capture_output=True, text=True)

    before = contents(site.root)
    if not shutil.which("unshare") or run("true").returncode:
        pytest.skip("no user namespace can be made here")
    assert run("touch", site.root / "new").returncode
    result = run(sys.executable, "-c", "from ckd_core.cli import main; main()", "backup", tmp_path / "b.zip")
    assert (result.returncode, result.stderr) == (
        0,
        "The workspace is read-only, so this backup is not in its audit log.\n",
    )
    assert contents(site.root) == before
    subprocess.run(["chmod", "-R", "u+w", site.root], check=True)
    monkeypatch.setenv("CKD_WORKSPACE", str(tmp_path / "restored"))
    assert (ckd("restore", tmp_path / "b.zip").status, named()) == (0, [])
    assert contents(tmp_path / "restored" / "datasets") == contents(site.root / "datasets")
    assert [view.model.name for view in views_in_service(owner(), find_dataset(owner(), "other"))] == ["own/logistic"]


def test_a_link_to_a_damaged_file_is_not_sealed_as_whole(tmp_path):
    (tmp_path / "scratch").mkdir()
    shelf = Shelf(tmp_path / "datasets", tmp_path / "scratch")
    first = shelf.add("records", lambda folder: (folder / "rows").write_text("first"))
    (first.folder / "rows").write_text("frost")
    second = shelf.add("records", lambda folder: (folder / "base").hardlink_to(first.folder / "rows"))
    assert [each.fault for each in second.damage(thorough=True)] == [Flaw.CHANGED]
    (first.folder / "rows").write_text("first")
    assert not second.damage(thorough=True)
