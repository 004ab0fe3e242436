"""A real server and a real Chromium."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.browser.dashboard import CHROMIUM, Dashboard, Server, launch_chromium
from tests.browser.provider import provider_of
from tests.browser.team import PEOPLE, Visitor


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture(scope="module")
def server(tmp_path_factory, demo_workspace):
    """Serves a workspace of its own, in which the demo is complete."""
    workspace = tmp_path_factory.mktemp("served") / "workspace"
    shutil.copytree(demo_workspace, workspace)
    with Server(workspace) as running:
        yield running


@pytest.fixture(scope="module")
def provider():
    with provider_of(PEOPLE) as address:
        yield address


@pytest.fixture
def visitor(browser):
    """Opens a browser of its own at a team's server; with a subject, signs in."""
    with ExitStack() as contexts:

        def arrive(team, subject=None, roles=None):
            context = browser.new_context(viewport={"width": 1280, "height": 720}, ignore_https_errors=True)
            person = Visitor(contexts.enter_context(context).new_page(), team)
            if subject:
                person.sign_in_as(subject, roles)
            return person

        yield arrive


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
