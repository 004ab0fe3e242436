"""A team's server, the people whom its provider knows, and a browser that keeps everything it is sent."""

import io
import re
import shutil
import zipfile
from urllib.parse import unquote

import pyarrow as pa
from playwright.sync_api import expect
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from ckd_core.access import actors
from ckd_core.access.actors import Role
from ckd_core.workflows.site import people
from ckd_core.workflows.site.people import Roles
from tests.browser.dashboard import CKD, Dashboard, Server

CLINICIAN, ADMINISTRATOR, RESEARCHER = (Roles((role,)) for role in Role)
NORTH = Roles((Role.CLINICIAN,), ("North",))
PATIENCE_SECONDS = 120
MARKUP = "<b>x</b> **y** :red[z]"
PEOPLE = {
    subject: {"name": subject.capitalize(), "email": f"{subject}@example.org"}
    for subject in ("clinician", "north", "administrator", "researcher", "newcomer", "grouped", "leaver")
}
PEOPLE["grouped"]["groups"] = ["renal-south", "staff"]
PEOPLE["newcomer"]["name"] = MARKUP


class Team(Server):
    """On a copy of the demo's workspace. `url` is where browsers come, if that is through a proxy."""

    def __init__(self, folder, demo_workspace, provider, rules="", url=None):
        file = folder / "sign-in.toml"
        shutil.copytree(demo_workspace, folder / "served")
        super().__init__(folder / "served", (CKD, "serve", "--no-browser", "--sign-in", str(file), "--port"))
        self.url, self.operator = url or self.url, actors.owner(self.workspace)
        file.write_text(
            f'[auth]\nredirect_uri = "{self.url}/oauth2callback"\ncookie_secret = "{"0123456789" * 4}"\n'
            f'client_id = "kidney-risk"\nclient_secret = "any"\n'
            f'server_metadata_url = "{provider}/.well-known/openid-configuration"\n[team]\n{rules}'
        )

    def grant(self, subject, roles):
        people.set_roles(self.operator, people.find_person(self.operator, PEOPLE[subject]["email"]), roles)


class Visitor(Dashboard):
    def __init__(self, page, server):
        super().__init__(page, server)
        self.messages = []
        page.on("websocket", lambda socket: socket.on("framereceived", self._keep))

    def _keep(self, frame):
        self.messages.append(ForwardMsg.FromString(frame))

    def sign_in_as(self, subject, roles=None):
        """From the sign-in screen, if the browser is at one. With `roles`, the operator then grants those."""
        if not self.page.url.startswith(self.server.url):
            self.page.goto(self.server.url)
        self.main.get_by_role("button", name="Sign in").click()
        expect(self.page).to_have_url(re.compile("prompt=login"))
        self.run(self.page.locator(f'button[name="sub"][value="{subject}"]').first.click, self._is_signed_in)
        if roles is not None:
            self.server.grant(subject, roles)
            self.go("")

    @staticmethod
    def _is_signed_in(messages):
        return any(each.delta.new_element.button.label == "Sign out" for each in messages)

    def sign_out(self):
        self.page.get_by_role("button", name="Sign out").click()
        self.page.get_by_role("button", name="End session").click()
        expect(self.main.get_by_role("heading", level=1)).to_have_text("Sign in")

    def run(self, act, until=bool):
        """Give the messages of the run that `act` starts, once that has ended."""
        start = len(self.messages)
        act()
        for _ in range(PATIENCE_SECONDS * 30):
            sent = self.messages[start:]
            ends = [each.script_finished for each in sent if each.HasField("script_finished")]
            if ForwardMsg.FINISHED_SUCCESSFULLY in ends and until(sent):
                return sent
            self.page.wait_for_timeout(30)
        raise TimeoutError(self.page.inner_text("body"))

    def go(self, path):
        """Ask for a page by its address, whether or not the menu offers it, as Back and Forward do."""
        expect(self.page.locator('[data-testid="stApp"][data-test-script-state="notRunning"]')).to_be_attached()
        move = "path => { history.pushState({}, '', '/' + path); dispatchEvent(new PopStateEvent('popstate')) }"
        return self.run(lambda: self.page.evaluate(move, path))

    def received(self):
        return text_of(self.messages)

    def link_to(self, label):
        return self.main.get_by_role("link", name=label).first.get_attribute("href")

    def fetch(self, path):
        return self.page.request.get(self.server.url + path, timeout=120_000)


def elements(messages, kind):
    return [getattr(each.delta.new_element, kind) for each in messages if each.delta.new_element.HasField(kind)]


def text_of(messages):
    """Every byte, and every table again with its dates written out."""
    tables = [each.arrow_data.data for kind in ("dataframe", "table") for each in elements(messages, kind)]
    return "\n".join(
        [each.SerializeToString().decode("latin-1") for each in messages]
        + [pa.ipc.open_stream(table).read_pandas().to_csv() for table in tables]
    )


def saved(response):
    """A download's name, and its text."""
    assert response.status == 200, response.text()
    name, body = unquote(re.sub(".*''", "", response.headers["content-disposition"])), response.body()
    if name.endswith(".xlsx"):
        with zipfile.ZipFile(io.BytesIO(body)) as workbook:
            body = b"".join(map(workbook.read, workbook.namelist()))
    return name, body.decode("latin-1")
