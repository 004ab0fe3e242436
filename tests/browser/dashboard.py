"""Start the dashboard, and drive it as a person would."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from playwright.sync_api import expect

CKD = str(Path(sys.executable).with_name("ckd"))
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

_SCROLL_TO_ROW = """(grid, number) => {
    const scroller = grid.querySelector('.dvn-scroller'), header = 33;
    const rows = grid.querySelector('table').getAttribute('aria-rowcount') - 1;
    const height = (scroller.scrollHeight - header) / rows;
    scroller.scrollTop = (number - 3) * height;
    return header + (number + 0.5) * height - scroller.scrollTop;
}"""

expect.set_options(timeout=60_000)


def launch_chromium(playwright):
    # The sign-in provider's own page asks a CDN for its style sheet.
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"]
    return playwright.chromium.launch(executable_path=CHROMIUM, args=offline)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, workspace, command=(CKD, "serve", "--no-browser", "--port")):
        self.workspace, self.command = workspace, command
        self.log = workspace.with_suffix(".log")
        self.port = free_port()
        self.url = f"http://localhost:{self.port}"

    def __enter__(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.command, str(self.port)],
                env={**os.environ, "CKD_WORKSPACE": str(self.workspace)},
                cwd=self.workspace.parent,
                stdout=log,
                stderr=log,
            )
        for _ in range(600):
            assert self.process.poll() is None, self.log.read_text()
            link = re.search(r"Kidney Risk is running.*?(http\S+)\n", self.log.read_text(), re.S)
            if link and listening(self.port):
                self.link = link[1]
                return self
            time.sleep(0.1)
        raise TimeoutError(self.log.read_text())

    def __exit__(self, *_):
        for worker in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()


class Dashboard:
    def __init__(self, page, server):
        self.page, self.server = page, server
        self.main = page.get_by_test_id("stMain")
        page.set_default_timeout(60_000)

    def sign_in(self):
        self.page.goto(self.server.link)
        self.settle()

    def visit(self, path=""):
        self.page.goto(f"{self.server.url}/{path}")
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def open(self, title):
        """Follow the menu."""
        self.page.get_by_test_id("stSidebarNav").get_by_role("link").filter(
            has=self.page.get_by_text(title, exact=True)
        ).click()
        self.settle()

    def settle(self):
        """Wait until the page has stopped running for a moment."""
        expect(self.main.get_by_role("heading", level=1).first).to_be_visible()
        idle = self.page.locator('[data-testid="stApp"][data-test-script-state="notRunning"]')
        for _ in range(2):
            self.page.wait_for_timeout(300)
            expect(idle).to_be_attached()

    def shows(self, text, timeout=None):
        expect(self.main).to_contain_text(text, timeout=timeout)

    def click(self, label):
        self.main.get_by_role("button", name=label).or_(self.main.get_by_role("link", name=label)).first.click()
        self.settle()

    def pick(self, text):
        """Press a radio button, toggle or tab."""
        self.main.get_by_text(text, exact=True).first.click()
        self.settle()

    def type(self, label, text):
        field = self.main.locator("input").and_(self.main.get_by_label(label, exact=True))
        field.fill(str(text))
        field.press("Enter")
        self.settle()

    def choose(self, label, option):
        box = self.main.get_by_role("combobox", name=re.compile(f"{re.escape(label)}$"))
        box.click()
        box.fill(option)
        self.page.get_by_role("option").filter(has_text=option).first.click()
        self.settle()

    def confirm(self, reason):
        """Give the open dialog its reason."""
        field = self.page.get_by_role("dialog").get_by_label("Reason")
        field.fill(reason)
        field.press("Enter")
        self.settle()

    def put_in_service(self, reason):
        """From the Studies page."""
        self.click(re.compile("^Put (another )?in service$"))
        dialog = self.page.get_by_role("dialog")
        expect(dialog).to_contain_text("Who would change tier")
        self.confirm(reason)
        dialog.get_by_role("button", name="Put this model in service").click()
        expect(dialog).to_have_count(0)
        self.settle()

    def upload(self, *paths):
        self.open("Upload")
        self.main.locator("input[type=file]").set_input_files(paths)
        ready = self.main.get_by_role("button", name=re.compile("^(Import|Take it all the same)$"))
        expect(ready.or_(self.main.get_by_role("alert")).first).to_be_visible()
        self.settle()

    def click_row(self, number=0, x=60):
        """The list is drawn on a canvas, so a row is found by its height."""
        grid = self.main.get_by_test_id("stDataFrame").first
        expect(grid.locator("tbody tr").first).to_be_attached()
        row = {"x": x, "y": grid.evaluate(_SCROLL_TO_ROW, number)}
        # Once the pointer has left the grid, it takes no click until it has seen the pointer return.
        grid.hover(position=row)
        self.page.wait_for_timeout(200)
        grid.click(position=row)
        self.settle()

    def save_mark(self, state, note=""):
        """In the form that is open."""
        form = self.page.get_by_test_id("stPopoverBody")
        if state:
            form.get_by_role("radiogroup").get_by_text(state, exact=True).click()
            self.settle()
        form.locator("textarea").fill(note)
        form.get_by_role("button", name="Save the mark").click()
        expect(self.page.get_by_test_id("stToast").last).to_contain_text("Saved")
        self.settle()

    def open_scored_patient(self):
        """The one at highest risk. The most urgent may have no risk to explain."""
        self.choose("Sort by", "Highest risk")
        self.click_row()

    def filter(self, label, option):
        self.click("Filters")
        self.page.get_by_role("combobox", name=re.compile(f"{label}$")).fill(option)
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.keyboard.press("Escape")
        self.shows(f"Only: {option}")
        self.main.get_by_role("heading", level=1).click()
        self.settle()

    def rows(self, place=0):
        """The rows of one of the page's lists that are in sight, as a screen reader has them."""
        grid = self.main.get_by_test_id("stDataFrame").nth(place)
        expect(grid.locator("tbody tr").first).to_be_attached()
        self.page.wait_for_timeout(400)  # That copy of the list is rewritten a moment after the canvas.
        names = grid.locator("th").all_text_contents()
        cells = [row.locator("td").all_text_contents() for row in grid.locator("tbody tr").all()]
        return [dict(zip(names, row, strict=True)) for row in cells]

    def cards(self):
        return self.main.locator(".card").all_inner_texts()

    def chart(self, title):
        chart = self.main.get_by_test_id("stPlotlyChart").filter(has_text=title).first
        expect(chart).to_be_visible()
        return chart
