import errno
import os
import shutil
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pyarrow import feather

from ckd_core.access.actors import owner
from ckd_core.scoring.care import open_clinic
from ckd_core.scoring.sources import LEAST_STORED_ROWS, source_of
from ckd_core.scoring.view import open_view
from ckd_core.studies.horizons import Horizon
from ckd_core.workflows.clinic import patients, worklist
from ckd_core.workflows.data.datasets import delete_dataset
from ckd_core.workflows.data.importing import import_dataset
from ckd_core.workflows.population import cutoffs
from ckd_core.workspace import cache
from tests import made_up

KFRE = "kfre-4-uk"
MEGABYTE = 1 << 20


def imported(tmp_path, name, count=40):
    made_up.registry(count).to_csv(tmp_path / f"{name}.csv", index=False)
    return import_dataset(owner(), [tmp_path / f"{name}.csv"], name)


@dataclass(frozen=True)
class Filler:
    source: object
    number: int


@cache.stored_folder
def megabyte_on_disk(spec, folder):
    (folder / "filler").write_bytes(bytes(MEGABYTE))


def last_used(folder, hours_ago):
    os.utime(folder, (time.time() - hours_ago * 3600,) * 2)
    return folder


def test_memory_is_bounded_in_bytes_and_the_least_recently_used_goes():
    # Zeros that are never touched take no real memory.
    third = cache.cached(lambda number: np.zeros(cache.MEMORY_BYTES // 3, dtype=np.uint8))
    held = [weakref.ref(third(number)) for number in (0, 1, 0, 2)]
    assert [each() is not None for each in held] == [True, False, True, True]


def test_a_frames_size_counts_its_text():
    frame = pd.DataFrame({"id": [f"P{number:09}" for number in range(50_000)], "risk": 0.5})
    assert cache.size_of({"a": (frame,)}) == pytest.approx(frame.memory_usage(deep=True).sum(), rel=0.05)


def test_users_who_ask_at_once_share_one_build():
    builds, all_here = [], threading.Barrier(8)

    @cache.cached
    def slow(number):
        builds.append(number)
        time.sleep(0.2)
        return number

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda _: (all_here.wait(), slow(7))[1], range(8))) == [7] * 8
    assert builds == [7]


def test_a_result_cannot_be_a_key():
    with pytest.raises(TypeError, match="Cohort is no specification"):
        cache.cached(len)(made_up.cohort(made_up.registry(5)))


def test_deleting_a_dataset_forgets_it_and_no_other(tmp_path):
    held = [weakref.ref(open_view(owner(), imported(tmp_path, name), KFRE).scoring.today) for name in ("gone", "kept")]
    delete_dataset(owner(), "gone")
    assert [each() is not None for each in held] == [False, True]


def test_the_disk_is_pruned_from_the_least_recently_used_but_not_of_what_is_in_use(tmp_path, monkeypatch):
    source = source_of(owner(), imported(tmp_path, "clinic"))
    folders = [last_used(megabyte_on_disk(Filler(source, hours)), hours) for hours in (5, 4, 3, 2)]
    megabyte_on_disk(Filler(source, 5))
    monkeypatch.setattr(cache, "DISK_BYTES", 2 * MEGABYTE)
    megabyte_on_disk(Filler(source, 0))
    assert [each.exists() for each in folders] == [True, False, False, True]
    monkeypatch.setattr(cache, "DISK_BYTES", 0)
    megabyte_on_disk(Filler(source, 1))
    assert [each.exists() for each in folders] == [True, False, False, False]


def test_what_other_code_made_is_neither_used_nor_kept(tmp_path, monkeypatch):
    spec = Filler(source_of(owner(), imported(tmp_path, "clinic")), 0)
    old = last_used(megabyte_on_disk(spec), 2)
    monkeypatch.setattr(cache, "code_digest", lambda: "the next release")
    assert megabyte_on_disk(spec) != old and not old.exists()


def first_page(clinic):
    listed = worklist.open_worklist(clinic, worklist.Filters())
    return worklist.describe_rows(clinic, listed.rows[:50], listed.marks)


def test_the_worklist_opens_on_a_full_disk(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    view = open_view(owner(), imported(tmp_path, "clinic", LEAST_STORED_ROWS), KFRE)
    monkeypatch.setattr(feather, "write_feather", full)
    assert len(first_page(open_clinic(owner(), view.dataset, view))) == 50
    assert owner().workspace.cache.everything() == []


def test_a_workspace_that_is_moved_keeps_its_stored_results(tmp_path, workspace_folder):
    risk = open_view(owner(), imported(tmp_path, "clinic", LEAST_STORED_ROWS), KFRE).today.risk(Horizon(60))
    moved = owner(shutil.copytree(workspace_folder, tmp_path / "moved"))
    before = len(moved.workspace.cache.everything())
    np.testing.assert_array_equal(open_view(moved, "clinic", KFRE).today.risk(Horizon(60)), risk)
    assert len(moved.workspace.cache.everything()) == before > 0


def test_the_clinics_pages_keep_a_small_part_of_the_population_in_memory(tmp_path):
    dataset = imported(tmp_path, "clinic", 20_000)
    view, before = open_view(owner(), dataset, KFRE), set(cache._memory)
    clinic = open_clinic(owner(), dataset, view)
    patients.open_patient(clinic, first_page(clinic)["patient_id"].iloc[0])
    cutoffs.listed_tiers(clinic, view)
    held = sum(cache.size_of(cache._memory[key]) for key in set(cache._memory) - before)
    assert 0 < held < cache.size_of(view.scoring.today.predictions()) / 4
