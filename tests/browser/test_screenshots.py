import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.full
def test_the_script_takes_every_screenshot_that_the_docs_show(browser, demo_workspace, tmp_path):
    command = [sys.executable, "-m", "scripts.screenshots", "--demo", demo_workspace, "--out", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    shown = {name for page in pages for name in re.findall(r"images/([\w-]+\.png)", page.read_text())}
    assert shown == {path.name for path in tmp_path.glob("*.png")} != set()
