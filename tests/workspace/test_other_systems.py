"""Windows and macOS, as far as Linux can imitate them."""

import re
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pyarrow as pa
import pytest

from ckd_core import disk
from ckd_core.access.actors import owner
from ckd_core.workflows.data.demo import export_demo
from ckd_core.workflows.jobs.faults import plain_message
from ckd_core.workspace import cohorts
from ckd_core.workspace.cache import Origin, stored
from tests import made_up
from tests.record_tables import egfr, written
from tests.windows import in_use, refuse_files_in_use

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the imitation reads /proc")


@pytest.fixture
def windows(monkeypatch):
    """With a scanner that has each file or folder open at the first attempt to move or delete it."""
    attempts = Counter()

    def scanned(path):
        # A folder is deleted file by file, and each attempt would otherwise get only one file further.
        top = re.sub(r"(/(scratch|deleting)/[^/]+)/.*", r"\1", path)
        attempts[top] += 1
        return attempts[top] == 1

    monkeypatch.setattr(disk, "WAIT_SECONDS", 1)
    refuse_files_in_use(monkeypatch, scanned)


def test_the_demo_is_written_out_with_no_draft_left(windows, tmp_path):
    export_demo(owner(), tmp_path / "out", patients=20)
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".csv"}
    assert len((tmp_path / "out" / "patients.csv").read_text().splitlines()) == 21


# The restore makes a SQLite file, which `--postgresql` would have to delete while this process has it open.
@pytest.mark.own_databases
def test_records_are_imported_updated_backed_up_and_restored(windows, ckd, tmp_path, monkeypatch):
    first, second = (
        written(tmp_path / f"day-{day}", [egfr(f"P{number}", day, 40) for number in range(5)]) for day in (0, 30)
    )
    for command in (
        ("import", first, "--name", "clinic"),
        ("update", second, "--name", "clinic"),
        ("revert", "clinic", "--to", 1),
        ("backup", tmp_path / "backup.zip"),
    ):
        ran = ckd(*command)
        assert ran.status == 0, ran.err
    monkeypatch.setenv("CKD_WORKSPACE", str(tmp_path / "restored"))
    assert ckd("restore", tmp_path / "backup.zip").status == 0
    assert ckd("check").status == 0


def test_a_dataset_is_deleted_while_its_results_are_mapped(windows, ckd, tmp_path, workspace_folder):
    made_up.registry(50).to_csv(tmp_path / "registry.csv", index=False)
    assert ckd("import", tmp_path / "registry.csv", "--name", "clinic").status == 0
    (dataset,) = owner().workspace.datasets.latest()
    assert len(mapped_rows(Origin(dataset, owner().workspace, may_store=True))) == 3
    assert any(path.startswith(f"{workspace_folder}/cache/") for path in in_use())

    ran = ckd("delete", "clinic", "--yes")
    assert ran.status == 0, ran.err
    assert not [path for shelf in ("datasets", "cache", "deleting") for path in workspace_folder.glob(f"{shelf}/*")]


@stored(cohorts.write_table, cohorts.read_table)
def mapped_rows(origin):
    return pa.table({"egfr": [20, 40, 60]})


def test_a_file_that_stays_open_is_left_whole_and_named(windows, tmp_path):
    (held := tmp_path / "worklist.csv").write_text("kept")
    with held.open(), pytest.raises(disk.FileInUse, match=r"Close any program.*worklist\.csv"):
        disk.move(held, tmp_path / "elsewhere.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


def test_a_full_disk_is_known_by_windows_words_for_it():
    assert plain_message(RuntimeError("IO Error: There is not enough space on the disk.")).startswith(
        "The disk is full"
    )


def test_nothing_else_in_the_product_renames_a_file():
    renames = re.compile(r"os\.(rename|replace)\(|shutil\.move\(|\.(rename|replace)\([^,=\"']* / ")
    sources = Path(disk.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if renames.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    ("given", "on_windows"),
    [
        ("labs 09:30?.csv", "labs 09_30_.csv"),
        ("AUX.csv", "_AUX.csv"),
        ("auxiliary.csv", "auxiliary.csv"),
        ("..\\labs.csv ", "labs.csv_"),
    ],
)
def test_an_upload_gets_a_name_that_windows_can_store(given, on_windows, monkeypatch):
    assert disk.file_name(given) == given.removeprefix("..\\")
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    assert disk.file_name(given) == on_windows


@pytest.mark.parametrize("has_its_own_list", [False, True])
def test_on_windows_a_new_workspace_admits_only_its_user_and_administrators(has_its_own_list, monkeypatch):
    security = MagicMock(SE_DACL_PROTECTED=0x1000, DACL_SECURITY_INFORMATION=4, PROTECTED_DACL_SECURITY_INFORMATION=64)
    security.GetNamedSecurityInfo().GetSecurityDescriptorControl.return_value = (0x9004 if has_its_own_list else 4, 1)
    security.ConvertSidToStringSid.return_value = "S-1-5-21-7"
    security.ConvertStringSecurityDescriptorToSecurityDescriptor = lambda text, _: SimpleNamespace(
        GetSecurityDescriptorDacl=lambda: text
    )
    monkeypatch.setitem(sys.modules, "win32security", security)
    monkeypatch.setitem(sys.modules, "win32api", MagicMock(error=OSError))
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))

    root = str(owner().workspace.root)
    given = [call.args for call in security.SetNamedSecurityInfo.call_args_list if call.args[0] == root]
    access = "D:P(A;OICI;FA;;;S-1-5-21-7)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"
    assert given == ([] if has_its_own_list else [(root, security.SE_FILE_OBJECT, 68, None, None, access, None)])


def test_on_macos_a_workspace_loses_the_access_list_that_it_inherited(monkeypatch):
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(disk, "subprocess", programs := MagicMock())
    root = owner().workspace.root
    assert ["/bin/chmod", "-N", root] in [call.args[0] for call in programs.run.call_args_list]
    assert root.stat().st_mode & 0o777 == 0o700
