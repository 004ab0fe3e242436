"""Where patients come from: a table with one row each, or dated records. Both answer the same questions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import ClassVar, Self

import pyarrow as pa

from ckd_core.access.actors import Actor, Permission
from ckd_core.access.datasets import complete_through, contents, corrected_through, original
from ckd_core.care.state.carrying import are_read_alike
from ckd_core.care.state.patients import state_of_records, state_of_table
from ckd_core.clinical.egfr import EgfrEquations
from ckd_core.cohorts import timing
from ckd_core.cohorts.cohort import Cohort
from ckd_core.cohorts.records import described, eligible, past_members, present
from ckd_core.cohorts.source import Noted, Source, newest_day
from ckd_core.cohorts.spark import Spark
from ckd_core.cohorts.table_rules import as_table_runs, inside_study, table_patients
from ckd_core.errors import Refused
from ckd_core.features.blocks.registry import event_blocks
from ckd_core.ingest.extracts import patient_changes
from ckd_core.records.dataset import Dataset, Shape
from ckd_core.records.events import Kind
from ckd_core.statistics.arrays import IntArray
from ckd_core.studies.study import Study
from ckd_core.terminology.code_sets import CURRENT_BOOK, CodeBook
from ckd_core.workspace.cache import Origin, cached
from ckd_core.workspace.cohorts import as_table
from ckd_core.workspace.compaction import with_tables
from ckd_core.workspace.shelf import Artefact

QUARTER = timedelta(days=91)
_QUARTER_MONTHS = 3
LEAST_STORED_ROWS = 10_000
"""A smaller table's results take little memory, and little time to work out again."""


@dataclass(frozen=True)
class PatientSource(Origin, ABC):
    spark: str | None = field(compare=False)
    """Both engines give the same results, so what one has stored serves the other."""
    dated: ClassVar[bool]

    @property
    def files(self) -> Dataset:
        return with_tables(self.workspace, self.dataset)

    @property
    def _origin(self) -> Origin:
        """The key for what holds on any day of these files."""
        return Origin(self.dataset, self.workspace, self.may_store)

    @property
    def imported_on(self) -> date:
        """A version that restores another is as old as that one."""
        return _imported_on(self._origin)

    @abstractmethod
    def open(self) -> Source: ...

    @abstractmethod
    def scheduled(self, study: Study) -> Study:
        """The study as these data can run it, or a refusal that says why they cannot."""

    @abstractmethod
    def members(self, study: Study, code_book: CodeBook = CURRENT_BOOK) -> Cohort:
        """The study's eligible patients, who may have only their ids, dates and follow-up."""

    @abstractmethod
    def past(self, study: Study, code_book: CodeBook, columns: Collection[str] | None = None) -> Iterator[Cohort]:
        """The same in batches, with what was known of them: all of it, or at least these columns."""

    @abstractmethod
    def today(self, study: Study, code_book: CodeBook, columns: Collection[str] | None = None) -> Iterator[Cohort]:
        """Likewise, everyone who is alive, and enrolled or recently seen."""

    @abstractmethod
    def state(self, equations: EgfrEquations) -> pa.Table:
        """Every patient's, for the care rules."""

    @abstractmethod
    def on(self, day: date) -> Self:
        """As the data stood on an earlier day."""

    @property
    @abstractmethod
    def care_day(self) -> date | None:
        """The day by which tests can be overdue. History has none."""

    @property
    def common_day(self) -> date | None:
        """The day on which all of today's patients are taken, if there is one."""
        return None

    @property
    def last_record_day(self) -> date | None:
        """The common day, but no later than the newest record: a month that ends on a weekend counts as whole."""
        return None

    @property
    def complete_day(self) -> date | None:
        """The common day or, if it is earlier, the complete-through date: where counts and follow-up end."""
        return None

    @property
    def latest(self) -> Self:
        """Undoes `on`."""
        return self

    def parent(self) -> "ParentVersion | None":
        """The version that this one's extract was added to, if it is whole and some patients are as they were."""
        return None

    def quarter_earlier(self) -> Self | None:
        """None without a common day, or so long a history."""
        return None

    def departures(self, study: Study) -> list[str]:
        """A sentence for each way in which `scheduled` changes who is studied, or for what."""
        return []

    def absent_features(self, study: Study) -> list[str]:
        """A sentence, if the data lack tables that the study's features are made from."""
        return []


@dataclass(frozen=True)
class TableSource(PatientSource):
    """Its rows are today's patients. If it has outcomes, they are a past cohort too."""

    dated = False

    def open(self) -> Source:
        return Source(self.files, None, Spark(self.files, self.spark) if self.spark else None)

    def scheduled(self, study: Study) -> Study:
        held = self.files.contents
        if held.shape is not Shape.BASELINE or not held.diagnoses or not held.outcome:
            raise Refused(
                "A study needs dated records, or a baseline table with outcomes and diagnosis codes; "
                f"'{self.dataset.name}' is neither. Import a patients table together with dated diagnoses, "
                "procedures, drugs, labs or encounters."
            )
        if held.outcome != study.outcome.name:
            raise Refused(
                f"Study '{study.name}' predicts {study.outcome.name}, but this table's outcome is {held.outcome}."
            )
        return _as_table_runs(self, study)[0]

    def departures(self, study: Study) -> list[str]:
        return list(_as_table_runs(self, study)[1])

    def members(self, study: Study, code_book: CodeBook = CURRENT_BOOK) -> Cohort:
        (everyone,) = self.today(study, code_book)
        return inside_study(everyone)

    def past(self, study: Study, code_book: CodeBook, columns: Collection[str] | None = None) -> Iterator[Cohort]:
        yield self.members(study, code_book)

    def today(self, study: Study, code_book: CodeBook, columns: Collection[str] | None = None) -> Iterator[Cohort]:
        with self.open() as source:
            yield table_patients(source.read_by(code_book), study)

    def state(self, equations: EgfrEquations) -> pa.Table:
        with self.open() as source:
            return as_table(state_of_table(source, self.care_day, equations))

    def on(self, day: date) -> Self:
        raise Refused(f"'{self.dataset.name}' has no dated records, so it cannot be scored as of a date.")

    @property
    def care_day(self) -> date | None:
        return None if self.files.contents.outcome else self.imported_on


@dataclass(frozen=True)
class RecordsSource(PatientSource):
    through: date
    """The day after which the records are not trusted to be complete."""
    day: date
    """The day of today's patients: the newest on record, unless they are taken `on` an earlier one."""
    dated = True

    def open(self) -> Source:
        findings = _findings(self._origin, self.spark)
        return Source(self.files, self.through, Spark(self.files, self.spark) if self.spark else None, findings)

    def scheduled(self, study: Study) -> Study:
        if not study.outcome.conditions:
            raise Refused(f"Study '{study.name}' takes its outcome from a table. For dated records, give outcome.any.")
        try:
            return timing.scheduled(study, self.files.contents, self.through)
        except Refused as refusal:
            refusal.args = (" ".join([str(refusal), *self.absent_features(study)]),)
            raise

    def members(self, study: Study, code_book: CodeBook = CURRENT_BOOK) -> Cohort:
        with self.open() as source:
            return past_members(source.read_by(code_book), study)

    def past(self, study: Study, code_book: CodeBook, columns: Collection[str] | None = None) -> Iterator[Cohort]:
        with self.open().read_by(code_book) as source:
            yield from described(source, eligible(source, study), study, columns)

    def today(self, study: Study, code_book: CodeBook, columns: Collection[str] | None = None) -> Iterator[Cohort]:
        with self.open().read_by(code_book) as source:
            yield from described(source, present(source, study, self.day, self == self.latest), study, columns)

    def state(self, equations: EgfrEquations) -> pa.Table:
        with self.open() as source:
            return state_of_records(source, self.day, equations, self.late_until)

    @property
    def late_until(self) -> date | None:
        """The last day on which a result that is later than the rest still counts."""
        return self.imported_on + timedelta(1) if self == self.latest else None

    def parent(self) -> "ParentVersion | None":
        changes = patient_changes(self.files) if self == self.latest and not self.spark else None
        if not changes:
            return None
        for each in self.workspace.datasets.versions(self.dataset.name):
            if (
                each.folder == self.dataset.folder.with_name(changes.builds_on)
                and not each.damage()
                and not Dataset(each.folder).is_compacted
            ):
                through = corrected_through(self.workspace, each) or Dataset(each.folder).contents.complete_through
                assert through
                before = replace(self, dataset=each, through=through).latest
                return ParentVersion(self, before, changes.earlier_person)
        return None

    def on(self, day: date) -> Self:
        held = self.files.contents
        if held.own_calendars:
            raise Refused(
                f"The patients of '{self.dataset.name}' share no calendar, so it cannot be scored as of a date."
            )
        if held.first_date and not held.first_date <= day <= self.latest.day:
            raise Refused(f"The records run from {held.first_date} to {self.latest.day}. Choose a date in that span.")
        return replace(self, day=day)

    @property
    def care_day(self) -> date:
        return self.day

    @property
    def common_day(self) -> date | None:
        return None if self.files.contents.own_calendars else self.day

    @property
    def last_record_day(self) -> date | None:
        return self.common_day and min(self.day, _newest_day(self._origin))

    @property
    def complete_day(self) -> date | None:
        return self.common_day and min(self.day, self.through)

    @property
    def latest(self) -> Self:
        return replace(self, day=max(self.through, _newest_day(self._origin)))

    def quarter_earlier(self) -> Self | None:
        """Days after the complete-through date count by their volume, or a thin quarter would seem calm."""
        held, day = self.files.contents, self.complete_day
        if day is None or held.first_date is None:
            return None
        if full := [count for month, count in held.monthly if month <= day][-_QUARTER_MONTHS:]:
            later = sum(count for month, count in held.monthly if month > day)
            day = min(self.day, day + QUARTER * later // max(sum(full), 1))
        return self.on(day - QUARTER) if day - QUARTER > held.first_date else None

    def absent_features(self, study: Study) -> list[str]:
        held = self.files.contents
        read = {kind for block in event_blocks(study.features) for kind in block.kinds} - {Kind.SUMMARY}
        absent = [table for kind, table in timing.TABLES.items() if kind in read and not held.kinds.get(kind)]
        return [f"These data have no {' or '.join(absent)}, which the study's features would use."] if absent else []


@dataclass(frozen=True, eq=False)
class ParentVersion:
    now: RecordsSource
    before: RecordsSource
    rows: IntArray
    """Each patient's row before, or −1 if they are new or their records differ."""

    @contextmanager
    def open_if_alike(self) -> Iterator[Source | None]:
        """The new version's records, if what was worked out for an unchanged patient holds in it too."""
        with self.now.open() as source:
            with self.before.open() as earlier:
                alike = are_read_alike(source, earlier)
            yield source if alike else None


@cached
def _findings(origin: Origin, spark: str | None) -> Noted:
    """Filled as cohorts are built: whatever their day, most ask for the same code sets and the same onsets."""
    return {}


@cached
def _as_table_runs(table: TableSource, study: Study) -> tuple[Study, list[str]]:
    with table.open() as source:
        return as_table_runs(source, study)


@cached
def _newest_day(origin: Origin) -> date:
    return newest_day(with_tables(origin.workspace, origin.dataset), _imported_on(origin))


@cached
def _imported_on(origin: Origin) -> date:
    return original(origin.workspace.datasets.versions(origin.dataset.name), origin.dataset).created.date()


def origin_of(actor: Actor, dataset: Artefact) -> Origin:
    """For what depends on the files alone, and is quick to work out for a few patients."""
    is_large = contents(actor, dataset).patients >= LEAST_STORED_ROWS
    return Origin(dataset, actor.workspace, is_large and actor.may(Permission.SEE_UPLOADS))


def source_of(actor: Actor, dataset: Artefact) -> PatientSource:
    may_store = actor.may(Permission.SEE_UPLOADS)
    if through := complete_through(actor, dataset):
        return RecordsSource(dataset, actor.workspace, may_store, actor.spark, through, through).latest
    is_large = contents(actor, dataset).patients >= LEAST_STORED_ROWS
    return TableSource(dataset, actor.workspace, may_store and is_large, actor.spark)
