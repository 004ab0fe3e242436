import os
import subprocess
import sys

import pytest

from ckd_core.workspace import files

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and permissions")


def test_a_kill_while_writing_leaves_only_the_old_file(tmp_path):
    if (probe := files._nameless_file(tmp_path)) is None:
        pytest.skip("this file system has no nameless files")
    probe.close()
    (out := tmp_path / "scores.csv").write_text("old")
    script = (
        "import os, pathlib, sys; from ckd_core.workspace.files import written_whole\n"
        "with written_whole(pathlib.Path(sys.argv[1])) as file:\n"
        "    file.write(b'patients'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, out]).returncode == -9
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_without_nameless_files_it_is_still_whole_and_private(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_nameless_file", lambda folder: None)
    with files.written_whole(out := tmp_path / "scores.csv") as file:
        file.write(b"first")
        assert not out.exists()
    with pytest.raises(InterruptedError), files.written_whole(out) as file:
        file.write(b"second")
        raise InterruptedError
    assert [(path.read_text(), path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [("first", 0o600)]
