import shutil
import subprocess
import sys

import pytest

from tests.docs.manual import ROOT


@pytest.mark.full
@pytest.mark.own_databases
@pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks need wait4")
def test_the_benchmarks_print_their_table(tmp_path, demo_workspace):
    # They would otherwise build a demo of their own.
    shutil.copytree(demo_workspace, tmp_path / "demo")
    command = [sys.executable, "-m", "benchmarks", "--only", "start", "--scale", "0.03", "--folder", tmp_path]
    printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "| `ckd --help` |" in printed
    assert "| From `ckd serve` to the first page, 3,000 patients |" in printed
