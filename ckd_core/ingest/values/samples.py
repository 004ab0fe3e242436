"""What tells one day's results apart: the time of day, to the minute and as on the page, and the sample's id."""

from ckd_core.ingest.ledger import Column
from ckd_core.ingest.values.cell_sql import CellSql

# A spreadsheet that saves a file again drops the seconds, so they are never read.
_WITH_COLON = r"(?i)^(?:.*?[T ,:])??(\d\d?):(\d\d)[\d:.]* ?([ap]m)?.*"
_AFTER_A_DATE = r"^[\d/.-]{8,10}[T ](\d\d)(\d\d).*"
_ALONE = r"^(\d\d?)[.h]?(\d\d)(?:\d\d)?$"
_PART_OF_A_DAY = r"\d{5}[.,]\d+|0[.,](\d|\d{3,})"


def sample_of(time: str, sample_id: str = "NULL") -> str:
    """SQL for the staged `sample`, from a time such as 09:05 and an id. Midnight is how databases write no time."""
    # A column of numbers with blanks is often saved as 21.0.
    own = f"if(suffix({sample_id}, '.0'), left({sample_id}, -2), {sample_id})"
    return f"nullif(concat_ws(' ', nullif({time}, '00:00'), {own}), '')"


def read_sample(cells: CellSql, dated: Column | None, timed: Column | None = None, named: Column | None = None) -> str:
    """SQL for the staged `sample`, from a table's columns of dates, of times of day and of sample ids."""
    times = [_time_of_day(timed.field, _ALONE)] if timed else []
    if dated and _has_times(dated, cells):
        times.append(_time_of_day(dated.field, _AFTER_A_DATE))
    if not times and not named:
        return "NULL::TEXT"
    return sample_of(f"coalesce({', '.join(times)})" if times else "NULL", cells.text(named))


def _has_times(column: Column, cells: CellSql) -> bool:
    cell = column.field
    is_serial = f"{cell}[6] IN ('.', ',') AND try_cast({cell}[:5] AS DOUBLE) >= 10000"
    return bool(
        cells.ledger.execute(f"SELECT 1 FROM {column.relation} WHERE strlen({cell}) > 10 OR {is_serial} LIMIT 1")
    )


def _time_of_day(cell: str, without_colon: str) -> str:
    def clock(pattern: str, rewritten: str) -> str:
        read = f"try_strptime(regexp_replace({cell}, '{pattern}', '{rewritten}'), ['%H:%M', '%I:%M%p'])"
        return f"strftime({read}, '%H:%M')"

    seconds = f"round(replace({cell}, ',', '.')::DOUBLE % 1 * 86400)"
    with_colon, bare = clock(_WITH_COLON, r"\1:\2\3"), clock(without_colon, r"\1:\2")
    # The first case is nearly every large file's, and needs no regular expression.
    return f"""CASE WHEN {cell} LIKE '____-__-_____:__%' AND {cell}[12] <> ' ' AND {cell}[-1] NOT IN ('m', 'M')
            THEN {cell}[12:16]
        WHEN contains({cell}, ':') THEN {with_colon}
        WHEN regexp_full_match({cell}, '{_PART_OF_A_DAY}') THEN left((TIME '00:00' + to_seconds({seconds}))::TEXT, 5)
        ELSE {bare} END"""
