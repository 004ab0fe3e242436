"""A real server and a real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.dashboard import Dashboard, Server

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def server(tmp_path_factory, demo_workspace):
    """Serves a workspace of its own, in which the demo is complete."""
    workspace = tmp_path_factory.mktemp("served") / "workspace"
    shutil.copytree(demo_workspace, workspace)
    with Server(workspace) as running:
        yield running


@pytest.fixture
def guest(browser, server):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        yield Dashboard(context.new_page(), server)


@pytest.fixture
def owner(browser, server):
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        dashboard = Dashboard(context.new_page(), server)
        dashboard.sign_in()
        yield dashboard
