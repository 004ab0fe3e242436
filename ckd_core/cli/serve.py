"""`ckd serve`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

OPEN_BROWSER = "CKD_OPEN_BROWSER"


def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free one.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the link in a browser.")] = True,
) -> None:
    """Run the dashboard, and print the link that holds its secret."""
    package = Path(__file__).parents[1]
    root = package / "_app" if (package / "_app").exists() else package.parent
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(root / "app.py")]
    command += [f"--server.port={port}"] if port else []
    os.environ[OPEN_BROWSER] = "1" if browser else ""
    if os.name == "posix":
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))
