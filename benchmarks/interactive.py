"""Benchmarks of what people wait for, against a real server."""

import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import median, quantiles

import psutil

from benchmarks.measuring import CKD, ROOT, Figure, measured
from benchmarks.populations import DATASET, STATE_PATIENTS, STATE_YEARS, Population
from benchmarks.visitor import Visitor
from ckd_core.workflows.clinic.worklist import SortOrder
from tests.browser.dashboard import Dashboard, Server, launch_chromium

PAGES = sorted(path.stem for path in (ROOT / "pages").glob("[a-z]*.py"))
REPEATS = 7
USERS = 20
THINKING_SECONDS = (2, 8)
_PAINTED = """before => (document.querySelector('.card')?.innerText ?? before) !== before
    && document.querySelector('[data-testid="stApp"]').dataset.testScriptState === 'notRunning'"""


def start(folder: Path, scale: float) -> Iterator[Figure]:
    yield Figure("`ckd --help`", _typical([measured(CKD, "--help").seconds for _ in range(REPEATS)]))
    population = _population(folder, 100_000 * scale)
    with Server(population.workspace) as server, closing(Visitor(server.url, server.link)) as visitor:
        visitor.visit("")  # Stores what the first page needs, so that later starts are warm.
    times = []
    for _ in range(3):
        began = time.perf_counter()
        with Server(population.workspace) as server, closing(Visitor(server.url, server.link)) as visitor:
            visitor.visit("")
            times.append(time.perf_counter() - began)
    yield Figure(f"From `ckd serve` to the first page, {population.patients:,} patients", _typical(times))


def pages(folder: Path, scale: float) -> Iterator[Figure]:
    return _pages(_population(folder, 100_000 * scale))


def large_pages(folder: Path, scale: float) -> Iterator[Figure]:
    return _pages(_population(folder, STATE_PATIENTS * scale))


def varied_pages(folder: Path, scale: float) -> Iterator[Figure]:
    """After `varied`, the map's pages have a map."""
    return _pages(_population(folder, STATE_PATIENTS / 10 * scale, varied=True))


def _pages(population: Population) -> Iterator[Figure]:
    # With no files, an update only makes the pages ready, as it does after every extract.
    measured(CKD, "update", "--name", DATASET, workspace=population.workspace)
    size, random = f"{population.patients:,} patients", Random(0)
    for page in PAGES:
        with Server(population.workspace) as server, closing(Visitor(server.url, server.link)) as visitor:
            first = _open(visitor, page)
            again = [_open(visitor, page) for _ in range(REPEATS)]
            remark = f"{first:.2f} s the first time after a start; {visitor.received / 1000:,.0f} kB sent"
            if tabs := dict(_tabs(visitor)):
                slowest, repeated = max(tabs, key=tabs.__getitem__), max(dict(_tabs(visitor)).values())
                remark += f"; its tabs take up to {tabs[slowest]:.2f} s ({slowest}), and {repeated:.2f} s again"
            yield Figure(f"Open the page `{page}`, {size}", _typical(again), remark=remark)
    with Server(population.workspace) as server, closing(Visitor(server.url, server.link)) as visitor:
        rounds = [list(_clicks(visitor, random)) for _ in range(REPEATS + 1)]
        for (work, first, _), *later in zip(*rounds, strict=True):
            remark = f"{first:.2f} s the first time; {later[0][2] / 1000:,.0f} kB sent"
            yield Figure(f"{work}, {size}", _typical([seconds for _, seconds, _ in later]), remark=remark)
        held = []
        for page in PAGES:
            _open(visitor, page)
            held += [_memory(server), *(_memory(server) for _ in _tabs(visitor))]
        resident, own = map(max, zip(*held, strict=True))
        remark = f"{own:.2f} GB without the files that it has mapped"
        yield Figure(f"The server's most memory after any page or tab, {size}", f"{resident:.2f} GB", remark=remark)
        visitor.visit("planning")
        visitor.open_tab(visitor.tabs[-1])
        yield Figure(f"The board report, {size}", f"{visitor.download('Board report'):.2f} s")
        yield Figure(f"Move a cutoff, to the repainted browser, {size}", _typical(_repaints(server)))


def _open(visitor: Visitor, page: str) -> float:
    if page != "patient":
        return visitor.visit("" if page == "home" else page)
    visitor.visit("worklist")
    visitor.set("selectbox", "Sort by", string_value=SortOrder.RISK.value)
    return _click_patient(visitor, 0)


def _click_patient(visitor: Visitor, row: int) -> float:
    cell = json.dumps({"selection": {"rows": [], "columns": [], "cells": [[row, "Id"]]}})
    seconds = visitor.set("dataframe", string_value=cell)
    assert any(kind == "plotly_chart" for kind, _ in visitor.elements), "the patient has no explanation"
    return seconds


def _tabs(visitor: Visitor) -> Iterator[tuple[str, float]]:
    """Open each in turn, ending with the first."""
    for label in [*visitor.tabs[1:], *visitor.tabs[:1]]:
        yield label, visitor.open_tab(label)


def _memory(server: Server) -> tuple[float, float]:
    """Resident gigabytes: in all, and without mapped files, which only Linux tells apart."""
    held = psutil.Process(server.process.pid).memory_info()
    return held.rss / 1e9, (held.rss - getattr(held, "shared", 0)) / 1e9


def users(folder: Path, scale: float) -> Iterator[Figure]:
    population = _population(folder, 100_000 * scale)
    with Server(population.workspace) as server:
        memory = psutil.Process(server.process.pid).memory_info
        visitors = [Visitor(server.url, server.link) for _ in range(USERS)]
        list(_clicks(visitors[0], Random(USERS)))
        alone = memory().rss

        def work(number: int) -> list[float]:
            random, times = Random(number), []
            time.sleep(random.uniform(0, THINKING_SECONDS[1]))
            for _, seconds, _ in _clicks(visitors[number], random):
                times.append(seconds)
                time.sleep(random.uniform(*THINKING_SECONDS))
            return times

        with ThreadPoolExecutor(USERS) as pool:
            times = [seconds for each in pool.map(work, range(USERS)) for seconds in each]
        together = memory().rss
        for visitor in visitors:
            visitor.close()
    yield Figure(
        f"{USERS} users at once, {population.patients:,} patients",
        f"95% of {len(times)} clicks within {quantiles(times, n=20)[-1]:.2f} s",
        remark=f"median {median(times):.2f} s; the server grew from {alone / 1e9:.2f} to {together / 1e9:.2f} GB",
    )


def _population(folder: Path, patients: float, varied: bool = False) -> Population:
    population = Population(folder, round(patients), STATE_YEARS, varied)
    population.steps()
    return population


def _clicks(visitor: Visitor, random: Random) -> Iterator[tuple[str, float, int]]:
    """Each click's name, seconds and bytes."""
    yield "Open Cutoffs", visitor.visit("cutoffs"), visitor.received
    models = next(each.options for kind, each in visitor.elements if kind == "selectbox" and each.label == "Model")
    assert any("XGBoost" in each and "in service" in each for each in models), "the trained model is not in service"
    cutoff = random.randint(10, 45) / 100
    yield "Move a cutoff", visitor.set("text_input", "from (%)", string_value=str(cutoff)), visitor.received
    yield "Open the worklist", visitor.visit("worklist"), visitor.received
    visitor.set("selectbox", "Sort by", string_value=SortOrder.RISK.value)  # The most urgent may have no risk.
    yield "Filter the worklist", visitor.set("text_input", string_value=str(random.randint(1, 9))), visitor.received
    yield "Page the worklist", visitor.set("pagination", int_value=2), visitor.received
    yield "Open a patient", _click_patient(visitor, random.randrange(50)), visitor.received
    yield "Open Quality", visitor.visit("quality"), visitor.received


def _repaints(server: Server) -> list[float]:
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        dashboard = Dashboard(browser.new_page(viewport={"width": 1280, "height": 720}), server)
        dashboard.sign_in()
        dashboard.open("Cutoffs")
        field = dashboard.main.get_by_role("textbox", name="from (%)").first
        for repeat in range(REPEATS):
            field.fill(f"0.{repeat + 11}")
            before, began = dashboard.cards()[0], time.perf_counter()
            field.press("Enter")
            dashboard.page.wait_for_function(_PAINTED, arg=before)
            dashboard.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            times.append(time.perf_counter() - began)
            dashboard.settle()
    return times


def _typical(times: Sequence[float]) -> str:
    return f"{median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
