"""Take the documentation's screenshots, of the synthetic demo. It needs the `dev` extra and Chromium."""

import argparse
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from ckd_core.access.actors import owner
from ckd_core.workflows.data.demo import complete_demo
from tests.browser.dashboard import Dashboard, Server, launch_chromium

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def take_screenshots(workspace: Path, out: Path) -> None:
    with Server(workspace) as server, sync_playwright() as playwright:
        page = launch_chromium(playwright).new_page(viewport={"width": 1280, "height": 720})
        dashboard = Dashboard(page, server)

        def save(name: str, height: int = 720) -> None:
            page.set_viewport_size({"width": 1280, "height": height})
            page.mouse.move(0, 0)
            dashboard.settle()
            page.screenshot(path=out / f"{name}.png")

        dashboard.sign_in()
        save("home")
        dashboard.open("Worklist")
        dashboard.rows()
        save("worklist")
        dashboard.click_row(next(number for number, row in enumerate(dashboard.rows()) if "%" in row["Risk"]))
        dashboard.chart("Why this risk")
        save("patient")
        dashboard.open("Cutoffs")
        save("cutoffs", 1180)
        dashboard.open("Disease map")
        dashboard.chart("clusters")
        save("disease-map")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.screenshots", description=__doc__)
    parser.add_argument("--out", type=Path, default=IMAGES, help="the folder to write to")
    parser.add_argument("--demo", type=Path, help="a workspace that holds only the demo, to save building one")
    given = parser.parse_args(arguments)
    # A team's database holds real people.
    os.environ.pop("CKD_DATABASE_URL", None)
    with TemporaryDirectory() as folder:
        workspace = Path(folder, "workspace")
        if given.demo:
            shutil.copytree(given.demo, workspace)
        complete_demo(owner(workspace))
        take_screenshots(workspace, given.out)


if __name__ == "__main__":
    main()
