"""A dataset's review for a terminal, and for JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ckd_core.ingest.cells import counted
from ckd_core.records.dataset import Shape
from ckd_core.reports.data import quality_sections as sections
from ckd_core.reports.data.quality import NO_CONCERNS, STUDY_CAVEAT, Review, concerns
from ckd_core.reports.document import Table, Text


def review_json(review: Review) -> dict[str, Any]:
    monthly = review.contents.monthly if review.complete_through else ()
    return {
        **asdict(review.quality),
        "own_calendars": review.contents.own_calendars,
        "complete_through": review.complete_through,
        "monthly": [{"month": month, "events": events} for month, events in monthly],
        "uses": [
            {"name": use.name, "title": use.title, "support": use.support, "detail": use.detail} for use in review.uses
        ],
        "concerns": concerns(review),
    }


def review_lines(review: Review) -> Iterator[str]:
    """The verdict comes last, where a terminal leaves it in view."""
    files = sections.files_table(review)
    for name, read, kept, aside in files.head(sections.MOST_ROWS).itertuples(index=False):
        yield f"{name}: {read:,} rows read, {kept:,} kept, {aside:,} set aside."
    if len(rest := files.iloc[sections.MOST_ROWS :]):
        read, kept, aside = rest.drop(columns="File").sum()
        yield f"{counted(len(rest), 'more file')}: {read:,} rows read, {kept:,} kept, {aside:,} set aside."
    for header, label, missing in sections.columns_table(review).itertuples(index=False):
        yield f"  {header}: {label}" + (f", {missing} missing" if missing != "0" else "")
    yield from review.report.notes
    makers = [sections.rows_section, sections.values_section, sections.missing_section, sections.coverage_section]
    if review.contents.shape is Shape.RECORDS:
        makers.append(sections.volume_section)
    for make in makers:
        section = make(review)
        yield f"\n{section.title.upper()}"
        for part in section.parts:
            if isinstance(part, Table | Text):
                yield part.text if isinstance(part, Text) else part.rows.to_string(index=False)
    yield "\nWHAT THESE DATA SUPPORT"
    for title, support, detail in sections.uses_table(review).itertuples(index=False):
        yield f"{support:8} {title}: {detail}"
    if review.contents.shape is Shape.RECORDS:
        yield STUDY_CAVEAT
    yield "\nBEFORE YOU TRUST THEM"
    yield from concerns(review) or [NO_CONCERNS]
