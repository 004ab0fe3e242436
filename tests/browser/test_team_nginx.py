"""The deployment that docs/team.md shows, with its own nginx block."""

import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from ckd_core.access import site
from tests.browser.canaries import clinics_in, write_table
from tests.browser.dashboard import free_port, listening
from tests.browser.team import CLINICIAN, Team

DOC = Path(__file__).parents[2] / "docs" / "team.md"
NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
pytestmark = [pytest.mark.full, pytest.mark.skipif(not NGINX, reason="nginx is not installed")]


@contextmanager
def nginx(folder, port, upstream_port):
    (block,) = re.findall(r"```nginx\n(.*?)```", DOC.read_text(encoding="utf-8"), re.S)
    for theirs, ours in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "kidney.example.org": "localhost",
        "127.0.0.1:8501": f"127.0.0.1:{upstream_port}",
        "/etc/ssl/kidney": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        assert theirs in block
        block = block.replace(theirs, ours)
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temporary}\n{block} }}"
    )
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out certificate.pem"
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            while not listening(port):
                assert proxy.poll() is None
                time.sleep(0.05)
            yield
        finally:
            proxy.terminate()


def test_behind_nginx_a_clinician_signs_in_uploads_and_downloads(tmp_path, demo_workspace, provider, visitor):
    port, table = free_port(), write_table(tmp_path / "clinics.csv", 15_000)
    assert table.stat().st_size > 2**20, "nginx's default limit"
    with Team(tmp_path, demo_workspace, provider, url=f"https://localhost:{port}") as team:
        site.set_region(team.operator, "uk")
        with nginx(tmp_path, port, team.port):
            clinician = visitor(team, "clinician", CLINICIAN)
            clinician.upload(table)
            clinician.click(re.compile("^Import$"))
            clinician.click("Open the worklist")
            clinician.type("Search by id or name", "CANARY123")
            with clinician.page.expect_download() as started:
                clinician.click("CSV")
            assert set(clinics_in(started.value.path().read_text())) == {"North", "South"}
            cookies = {cookie["name"]: cookie["secure"] for cookie in clinician.page.context.cookies()}
            assert cookies["_streamlit_user"] and all(cookies.values())
            clinician.sign_out()

    log = (tmp_path / "kidney-access.log").read_text()
    for line in ('"GET /oauth2callback" 302', '"GET /download/-" 200', '"PUT /_stcore/upload_file/-" 204'):
        assert line in log
    assert "?" not in log
    assert started.value.url.rpartition("/")[2] not in log + (tmp_path / "kidney-error.log").read_text()
