"""The product as people get it: installed in a clean environment, away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import made_up
from tests.browser import conftest
from tests.browser.dashboard import Dashboard, Server

pytestmark = pytest.mark.full
ROOT = Path(__file__).parents[2]
THEMES_SIDEBAR = "rgb(241, 245, 247)"
browser = conftest.browser


@pytest.fixture(autouse=True)
def no_way_back_to_the_checkout(monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def from_a_wheel(python, folder):
    run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT)
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", *folder.glob("*.whl"))


def from_a_git_url(python, folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(python, "-m", "pip", "install", "--quiet", "--no-compile", f"git+{ROOT.as_uri()}")


@pytest.mark.parametrize("install", [from_a_wheel, from_a_git_url])
def test_an_installed_copy_does_the_main_job(install, browser, tmp_path, workspace_folder, demo_workspace, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    environment = tmp_path / "environment"
    run(sys.executable, "-m", "venv", environment)
    install(environment / "bin" / "python", tmp_path)
    shutil.copytree(demo_workspace, workspace_folder)
    made_up.registry().to_csv(tmp_path / "registry.csv", index=False)

    command = (str(environment / "bin" / "ckd"), "serve", "--no-browser", "--port")
    with Server(workspace_folder, command) as server, browser.new_context() as context:
        owner = Dashboard(context.new_page(), server)
        owner.sign_in()
        expect(owner.page.get_by_test_id("stSidebarLogo")).to_be_visible()
        expect(owner.main.locator(".card").first).to_have_css("border-left-width", "5px")
        expect(owner.page.get_by_test_id("stSidebar")).to_have_css("background-color", THEMES_SIDEBAR)
        owner.open("Disease map")
        owner.chart("clusters")
        owner.upload(tmp_path / "registry.csv")
        owner.pick("UK")
        owner.click("Import")
        owner.shows("Imported 'registry'")
        owner.click("Open the worklist")
        owner.open("Worklist")
        owner.open_scored_patient()
        owner.chart("Why this risk")
        owner.open("Cutoffs")
        owner.type("High from (%)", 29)
        expect(owner.chart("by risk tier")).to_contain_text("29% or more")
    run(environment / "bin" / "ckd", "train", "registry", "--name", "local", "--learner", "xgboost")
    shutil.rmtree(environment)


def test_make_run_serves_the_dashboard(browser, workspace_folder, demo_workspace, monkeypatch):
    shutil.copytree(demo_workspace, workspace_folder)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MAKEFLAGS"):
        monkeypatch.delenv(name, raising=False)
    command = ("sh", "-c", 'STREAMLIT_SERVER_PORT="$1" exec make -C "$0" run', os.fspath(ROOT))
    with Server(workspace_folder, command) as server, browser.new_context() as context:
        owner = Dashboard(context.new_page(), server)
        owner.sign_in()
        owner.shows("Synthetic data")
