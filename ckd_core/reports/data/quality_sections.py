"""The detail of a dataset's quality, as sections that the page and the command both show, and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from ckd_core.charts.cohort import monthly_volume
from ckd_core.ingest.cells import counted
from ckd_core.ingest.quality.term_coverage import Vocabulary
from ckd_core.records.dataset import Shape
from ckd_core.reports.data.quality import (
    NO_CONCERNS,
    OWN_CALENDARS,
    STUDY_CAVEAT,
    QualityReview,
    concerns,
    gap_sentence,
    left_out_as,
    part,
)
from ckd_core.reports.document import Chart, Part, Section, Table, Text

MOST_ROWS = 20

_VOCABULARIES = {
    Vocabulary.DIAGNOSES: ("Diagnosis codes", "In ICD-9-CM, ICD-10-CM or a code set"),
    Vocabulary.PROCEDURES: ("Procedure codes", "In the ICD procedure tables or a code set"),
    Vocabulary.DRUGS: ("Drugs", "Has a name or an ATC code"),
    Vocabulary.DRUG_CLASSES: ("Drug classes", "In a class that care rules or studies use"),
    Vocabulary.TESTS: ("Tests", "One of the tests that the product uses"),
    Vocabulary.UNITS: ("Units of those tests", "Can be converted"),
}


def uses_table(review: QualityReview) -> pd.DataFrame:
    rows = [(use.title, use.support.capitalize(), use.detail) for use in review.uses]
    return pd.DataFrame(rows, columns=["Use", "Supported", "What it gives, or lacks"])


def rows_section(review: QualityReview) -> Section:
    report = review.report
    total = (
        f"{counted(report.rows_read, 'row')} read = {report.rows_kept:,} kept + {report.rows_set_aside:,} set aside, "
        f"from {counted(len(report.files), 'file')}."
    )
    reasons = [(each.reason, f"{each.rows:,}", part(each.rows, report.rows_read)) for each in review.quality.reasons]
    return Section("Rows", [Text(total), *_commonest(("Why set aside", "Rows", "Of rows read"), reasons)])


def files_table(review: QualityReview) -> pd.DataFrame:
    """Every file, those that lost most rows first."""
    files = sorted(review.report.files, key=lambda file: (-file.rows_set_aside, -file.rows_read))
    rows = [(file.name, file.rows_read, file.rows_kept, file.rows_set_aside) for file in files]
    return pd.DataFrame(rows, columns=["File", "Read", "Kept", "Set aside"])


def columns_table(review: QualityReview) -> pd.DataFrame:
    rows = [(header, label, f"{count:,}") for (header, label), count in _missing_by_column(review).items()]
    return pd.DataFrame(rows, columns=["Column", "Read as", "Missing"])


def _missing_by_column(review: QualityReview) -> Counter[tuple[str, str]]:
    """By header and what it was read as, so a header that is read alike in several files is listed once."""
    missing: Counter[tuple[str, str]] = Counter()
    for column in review.report.columns:
        missing[column.header, column.label] += column.missing
    return missing


def values_section(review: QualityReview) -> Section:
    parts: list[Part] = []
    for what, values in left_out_as(review.quality).items():
        count = sum(each.values for each in values)
        parts.append(Text(f"Left out as {what}: {counted(count, 'value')}." if count else f"No value was {what}."))
        rows = [(each.column, each.reason, f"{each.values:,}", each.example[:40]) for each in values]
        parts += _commonest(("Test or column", "Why", "Values", "Example"), rows)
    return Section("Values", parts)


def missing_section(review: QualityReview) -> Section:
    whose, meaning = {
        Shape.BASELINE: ("Patients", "Values computed from others count as present; those left out, as missing."),
        Shape.RECORDS: ("Patients", "Missing means never on record. A computed eGFR or an estimated ACR counts."),
        Shape.DISCHARGES: ("Diagnoses", "The disease map needs neither a patient id nor a date."),
    }[review.contents.shape]
    rows = [(each.label, f"{each.missing:,}", part(each.missing, each.of)) for each in review.quality.missing]
    parts: list[Part] = [Text(meaning), _table(("What", f"{whose} without it", "Share"), rows)]
    if count := review.quality.results_without_number:
        parts.append(Text(f"No number in {counted(count, 'lab result')}: blank, in words, or a code such as 9999."))
    return Section("Missing", parts)


def coverage_section(review: QualityReview) -> Section:
    coverage = review.quality.coverage
    if not coverage:
        return Section("Codes", [Text("These data have no codes, drugs or coded tests.")])
    rows = [
        (
            *_VOCABULARIES[each.vocabulary],
            f"{part(each.events_recognised, each.events)} of {each.events:,}",
            f"{part(each.terms_recognised, each.terms)} of {each.terms:,}",
        )
        for each in coverage
    ]
    parts: list[Part] = [_table(("What", "Recognised if", "Records", "Distinct terms"), rows)]
    if any(each.commonest_unrecognised for each in coverage):
        kept = (
            "An unrecognised code, drug or test is kept as written. CPT and SNOMED codes are recognised only where "
            "a code set lists them, as for dialysis, so a low share of those is usual."
        )
        parts.append(Text(kept))
    # Drugs that have no name have no class either, and need listing only once.
    lists = {each.commonest_unrecognised: each.vocabulary for each in reversed(coverage)}
    for each in coverage:
        if each.commonest_unrecognised and lists[each.commonest_unrecognised] is each.vocabulary:
            named = (f"{f'{it.term} {it.name}'.strip()} ({it.events:,})" for it in each.commonest_unrecognised)
            parts.append(Text(f"{_VOCABULARIES[each.vocabulary][0]}, commonest unrecognised: {'; '.join(named)}."))
    return Section("Codes", parts)


def volume_section(review: QualityReview) -> Section:
    """For records."""
    if review.complete_through is None:
        return Section("Volume", [Text(OWN_CALENDARS)])
    gaps = review.quality.gaps
    figure = monthly_volume(review.contents.monthly, review.complete_through, gaps)
    how = "Late records leave the last months thin. In a gap, all records or one kind fall under half their volume."
    named = [gap_sentence(gap) for gap in gaps] or ["No gap was found, in the whole or in any one kind of record."]
    return Section("Volume", [Chart(figure, how), *map(Text, named)])


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    return Table(pd.DataFrame(list(rows), columns=list(headers)))


def _commonest(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Part]:
    shown: list[Part] = [_table(headers, rows[:MOST_ROWS])] if rows else []
    if rarer := len(rows[MOST_ROWS:]):
        shown.append(Text(f"The list of what was set aside has {counted(rarer, 'rarer reason')} too."))
    return shown


def review_json(review: QualityReview) -> dict[str, Any]:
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


def review_lines(review: QualityReview) -> Iterator[str]:
    """The verdict comes last, where a terminal leaves it in view."""
    files = files_table(review)
    for name, read, kept, aside in files.head(MOST_ROWS).itertuples(index=False):
        yield f"{name}: {read:,} rows read, {kept:,} kept, {aside:,} set aside."
    if len(rest := files.iloc[MOST_ROWS:]):
        read, kept, aside = rest.drop(columns="File").sum()
        yield f"{counted(len(rest), 'more file')}: {read:,} rows read, {kept:,} kept, {aside:,} set aside."
    for (header, label), missing in _missing_by_column(review).items():
        yield f"  {header}: {label}" + (f", {missing:,} missing" if missing else "")
    yield from review.report.notes
    makers = [rows_section, values_section, missing_section, coverage_section]
    if review.contents.shape is Shape.RECORDS:
        makers.append(volume_section)
    for make in makers:
        section = make(review)
        yield f"\n{section.title.upper()}"
        for each in section.parts:
            if isinstance(each, Table | Text):
                yield each.text if isinstance(each, Text) else each.rows.to_string(index=False)
    yield "\nWHAT THESE DATA SUPPORT"
    for title, support, detail in uses_table(review).itertuples(index=False):
        yield f"{support:8} {title}: {detail}"
    if review.contents.shape is Shape.RECORDS:
        yield STUDY_CAVEAT
    yield "\nBEFORE YOU TRUST THEM"
    yield from concerns(review) or [NO_CONCERNS]
