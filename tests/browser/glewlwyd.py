"""Debian's `glewlwyd`, a real OpenID Connect provider, on loopback with a throwaway database.

To install it without setting up a database:

    echo "glewlwyd glewlwyd/config_type select No configuration" | debconf-set-selections
    apt-get install --no-install-recommends glewlwyd dbconfig-no-thanks
"""

import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
from joserfc.jwk import RSAKey

from tests.browser.dashboard import free_port, listening

GLEWLWYD = shutil.which("glewlwyd")
PASSWORD = "a made-up password"
_TABLES = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "application/javascript", ".json": "application/json"}


@contextmanager
def glewlwyd(folder):
    """Gives a client of its administration API."""
    port = free_port()
    address = f"http://localhost:{port}"
    with closing(sqlite3.connect(folder / "provider.sqlite")) as database:
        database.executescript(_TABLES.read_text())
    pages = shutil.copytree(
        "/usr/share/glewlwyd/webapp", folder / "pages", ignore=shutil.ignore_patterns("config.json")
    )
    settings = json.loads(Path("/usr/share/glewlwyd/templates/config.json").read_text())
    (pages / "config.json").write_text(json.dumps(settings | {"GlewlwydUrl": f"{address}/"}))
    modules = {"user": "user", "client": "client", "user_auth_scheme": "scheme", "plugin": "plugin"}
    types = ", ".join(f'{{extension="{suffix}"; mime_type="{kind}"}}' for suffix, kind in _TYPES.items())
    (folder / "provider.conf").write_text(
        f'port={port}\nbind_address="127.0.0.1"\nexternal_url="{address}"\napi_prefix="api"\nlogin_url="login.html"\n'
        f'static_files_path="{pages}/"\nstatic_files_mime_types=({types})\n'
        'log_mode="console"\nlog_level="ERROR"\ncookie_secure=0\nhash_algorithm="SHA512"\n'
        f'database={{type="sqlite3"; path="{folder / "provider.sqlite"}"}}\n'
        + "".join(f'{kind}_module_path="/usr/lib/glewlwyd/{name}"\n' for kind, name in modules.items())
    )
    with subprocess.Popen([GLEWLWYD, f"--config-file={folder / 'provider.conf'}"]) as process:
        try:
            while not listening(port):
                assert process.poll() is None
                time.sleep(0.05)
            hooks = {"response": [httpx.Response.raise_for_status]}
            with httpx.Client(base_url=f"{address}/api", event_hooks=hooks, trust_env=False) as api:
                # The account with which the package's tables begin.
                api.post("/auth/", json={"username": "admin", "password": "password"})
                api.post("/mod/plugin/", json={"module": "oidc", "name": "oidc", "parameters": _parameters(address)})
                yield api
        finally:
            process.kill()


def _parameters(address):
    key = RSAKey.generate_key(2048)
    return {
        "iss": f"{address}/api/oidc",
        "jwt-type": "rsa",
        "jwt-key-size": "256",
        "key": key.as_pem(private=True).decode(),
        "cert": key.as_pem(private=False).decode(),
        "jwks-show": True,
        "access-token-duration": 600,
        "refresh-token-duration": 600,
        "code-duration": 600,
        "auth-type-code-enabled": True,
        "auth-type-refresh-enabled": True,
        "pkce-allowed": True,
        "name-claim": "mandatory",
        "email-claim": "mandatory",
        "claims": [{"name": "groups", "user-property": "scope", "type": "string", "mandatory": True}],
    }


def register(api, redirect_uri, person, groups):
    """The dashboard, and one person. Glewlwyd's scopes serve as groups."""
    for scope in ("email", "profile", *groups):
        api.post("/scope/", json={"name": scope, "password_required": True})
    client = {"client_id": "kidney-risk", "name": "Kidney Risk", "confidential": True, "client_secret": "any"}
    flow = {"authorization_type": ["code"], "token_endpoint_auth_method": ["client_secret_basic"]}
    api.post("/client/", json={**client, **flow, "redirect_uri": [redirect_uri], "scope": []})
    scopes = ["openid", "email", "profile", "g_profile", *groups]
    api.post("/user/", json={**person, "password": PASSWORD, "scope": scopes})
