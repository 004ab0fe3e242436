"""`ckd serve`."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from ckd_core.errors import Refused

OPEN_BROWSER = "CKD_OPEN_BROWSER"


def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free one.")] = None,
    address: Annotated[str | None, typer.Option(help="Default: 127.0.0.1. Any other needs --sign-in.")] = None,
    sign_in: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="For a team: a TOML file of OpenID Connect settings."),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the link in a browser.")] = True,
) -> None:
    """Run the dashboard.

    One person gets a link with its secret. A team signs in with OpenID Connect, through a proxy that supplies TLS.
    The file for --sign-in is:

    \b
    [auth]
    redirect_uri = "https://kidney.example.org/oauth2callback"
    cookie_secret = ""  # 32 or more random characters
    client_id = ""      # from the provider
    client_secret = ""  # from the provider
    server_metadata_url = "https://login.example.org/.well-known/openid-configuration"
    """
    if sign_in:
        _require_sign_in(sign_in)
    package = Path(__file__).parents[1]
    root = package / "_app" if (package / "_app").exists() else package.parent
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(root / "app.py")]
    settings = {"server.port": port, "server.address": address, "secrets.files": sign_in and sign_in.resolve()}
    command += [f"--{name}={value}" for name, value in settings.items() if value]
    os.environ[OPEN_BROWSER] = "1" if browser else ""
    if os.name == "posix":
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))


def _require_sign_in(file: Path) -> None:
    """The server would take a file without `[auth]` for another program's, and start for one person."""
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8"))
    except ValueError as error:
        raise Refused(f"{file} is not valid TOML in UTF-8: {error}.") from error
    if "auth" not in settings:
        raise Refused(f"{file} has no [auth] table, which names the sign-in provider. See ckd serve --help.")
