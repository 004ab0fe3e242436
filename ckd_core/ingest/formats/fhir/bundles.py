"""What bundles say of their entries: which delete a resource, in what order a history runs, and what a search lacks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa

from ckd_core.ingest.cells import first_few
from ckd_core.ingest.formats.fhir.elements import every, number, text
from ckd_core.ingest.formats.fhir.resources import DELETED, RECORDS
from ckd_core.ingest.formats.fhir.streaming import BundleEntry
from ckd_core.ingest.ledger import ImportLog

_RESOURCE_URL = re.compile(r"(?:^|/)([A-Z][A-Za-z]+)/([^/?]+)(?:/_history/([^/?]+))?/?$")


@dataclass
class _Page:
    """The entries of one bundle, and then what it says of them."""

    first: int = 0
    last: int = 0
    matches: int = 0
    """The entries that a search's `total` counts."""
    kind: str | None = None
    is_mixed: bool = False
    digest: int = 0
    deletes: bool = False
    may_be_searched: bool = False
    source: int = 0
    file: str = ""
    is_history: bool = False
    updated: str | None = None
    total: float | None = None
    links: dict[str, str] = field(default_factory=dict)

    @property
    def has_previous(self) -> bool:
        return "previous" in self.links or "prev" in self.links


@dataclass
class Bundles:
    """Give it each entry, and each bundle once its entries have passed."""

    pages: list[_Page] = field(default_factory=list)
    """Of searches and histories."""
    deleting: list[_Page] = field(default_factory=list)
    open: _Page = field(default_factory=_Page)
    cut_short: bool = False
    """Whether a sample ended within what may be a page."""

    def begin_file(self, source: int, name: str) -> None:
        self.open = _Page(source=source, file=name)

    def take(self, entry: BundleEntry) -> BundleEntry:
        """The entry, with any version that only its response states. A deletion becomes a version marked `DELETED`."""
        page, resource = self.open, entry.resource
        page.first, page.last = page.first or entry.number, entry.number
        page.may_be_searched = bool(entry.search or entry.response or (entry.url and not entry.request))
        stated = {
            "lastUpdated": text(entry.response, "lastModified"),
            "versionId": (text(entry.response, "etag") or "").removeprefix("W/").strip('"'),
        }
        if text(entry.request, "method") == "DELETE":
            named = _RESOURCE_URL.search(text(entry.request, "url") or "") or _RESOURCE_URL.search(str(entry.url))
            if named and named[1] in RECORDS:
                stated["versionId"] = stated["versionId"] or named[3]
                resource, page.deletes = {"resourceType": named[1], "id": named[2], DELETED: True}, True
        if entry.response or resource is not entry.resource:
            own = {name: text(resource, "meta", name) or value for name, value in stated.items()}
            if isinstance(resource, dict) and isinstance(meta := resource.get("meta") or {}, dict):
                entry = replace(entry, resource=resource | {"meta": meta | own})
        kind = text(resource, "resourceType")
        if text(entry.search, "mode") in (None, "match") and kind != "OperationOutcome":
            page.matches, page.kind = page.matches + 1, page.kind or kind
            page.is_mixed |= kind != page.kind
            page.digest = hash((page.digest, kind, text(resource, "id") or f"{page.source} {entry.number}"))
        return entry

    def close(self, bundle: Any) -> None:
        page, kind = self.open, text(bundle, "type")
        self.begin_file(page.source, page.file)
        if kind in ("searchset", "history"):
            page.is_history, page.total = kind == "history", number(bundle, "total")
            links = ((text(each, "relation"), text(each, "url")) for each in every(bundle, "link"))
            page.links = {relation: _address(url) for relation, url in links if relation and url}
            self.pages.append(page)
        elif page.deletes and (updated := text(bundle, "meta", "lastUpdated")):
            page.updated = updated
            self.deleting.append(page)

    def end_sample(self) -> None:
        self.cut_short |= self.open.may_be_searched

    def settle(self, ledger: ImportLog, sampled: bool) -> None:
        """Make `fhir_bundles`, of those that date or order their entries, and ask about any pages that are missing."""
        runs = list(_runs(self.pages))
        place = {page.links.get("self"): at for run in runs for at, page in enumerate(run)}
        rows = [
            (page.source, page.first, page.last, page.updated, place.get(page.links.get("self"), 0), page.is_history)
            for page in (*self.pages, *self.deleting)
            if page.first and (page.is_history or page.updated)
        ]
        numbers = dict.fromkeys(("source", "first", "last"), pa.int64())
        ledger.tabulate("fhir_bundles", rows, **numbers, updated=pa.string(), page=pa.int64(), is_history=pa.bool_())
        if sampled:
            ledger.needs_all_rows |= bool(self.pages) or self.cut_short
        elif gaps := list(_gaps(runs)):
            said = f"Pages of a FHIR search are missing: {first_few(gaps)}."
            question = f"{said} Patients may lack results, diagnoses or drugs. Add the other pages, if you can."
            if ledger.ask("missing_pages", question, {"accept": "Import the pages that are here"}):
                ledger.note(f"{said} The rest were imported, as was chosen.")


def _address(url: str) -> str:
    """A proxy may change a link's host, and a server the order or escaping of its parameters."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    return f"{parts.path.rstrip('/')}?{sorted(parse_qsl(parts.query, keep_blank_values=True))}"


def _runs(pages: Sequence[_Page]) -> Iterator[list[_Page]]:
    """Pages joined by their links, each once."""
    distinct = list({(page.links.get("self"), page.links.get("next"), page.digest): page for page in pages}.values())
    named = {page.links["self"]: page for page in distinct if "self" in page.links}
    followers = {id(named[url]) for page in distinct if (url := page.links.get("next", "")) in named}
    seen = set[int]()
    for head in sorted(distinct, key=lambda page: id(page) in followers):
        run: dict[int, _Page] = {}
        page = None if id(head) in seen else head
        while page and id(page) not in run:
            run[id(page)] = page
            page = named.get(page.links.get("next", ""))
        seen.update(run)
        if run:
            yield list(run.values())


@dataclass(frozen=True)
class _Run:
    head: _Page
    total: int | None
    matches: int
    ends: bool

    @property
    def is_whole(self) -> bool:
        if self.total is not None:
            return self.matches >= self.total
        return self.ends and "self" in self.head.links and not self.head.has_previous


def _gaps(runs: Sequence[Sequence[_Page]]) -> Iterator[str]:
    """Links may be absent, or spelt in two ways, so runs of one type that are not whole alone are counted together."""
    partial: dict[str | None, list[_Run]] = defaultdict(list)
    # The pages of a patient's $everything each start with any type.
    is_mixed = any(page.is_mixed for pages in runs for page in pages)
    for pages in runs:
        # A total may change while the pages are fetched.
        total = min((int(page.total) for page in pages if page.total is not None), default=None)
        run = _Run(pages[0], total, sum(page.matches for page in pages), "next" not in pages[-1].links)
        # With no entries and no next page, it is a count alone.
        if not run.is_whole and (run.matches or not run.ends):
            partial[None if is_mixed else run.head.kind].append(run)
    yield from filter(None, map(_lacks, partial.values()))


def _searches(runs: Sequence[_Run]) -> int:
    """Each search has one last page, and one first."""
    firsts = {run.head.links.get("self") for run in runs if not run.head.has_previous}
    return sum(run.ends for run in runs) or len(firsts) or 1


def _lacks(runs: Sequence[_Run]) -> str | None:
    totals = {run.total for run in runs if run.total is not None}
    if expected := sum(total * _searches([run for run in runs if run.total == total]) for total in totals):
        found, file = sum(run.matches for run in runs), next(run.head.file for run in runs if run.total is not None)
        return f"{found:,} of {expected:,} entries are there ({file})" if found < expected else None
    if any(run.ends and "self" not in run.head.links for run in runs):
        return None
    return next((f"{run.head.file} links to a page that is not there" for run in runs), None)
