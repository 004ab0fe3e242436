"""Until when each prescription was taken, from its own status and from later stops of the same drug."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

import pyarrow as pa

from ckd_core.ingest.ledger import ImportLog
from ckd_core.records.events import Kind, System

if TYPE_CHECKING:
    from ckd_core.ingest.finishing.terms import Term


class CourseStatus(StrEnum):
    """What a source says of a prescription."""

    ACTIVE = "active"
    COMPLETED = "completed"
    """It ran its course, which says nothing of the patient's other orders for the drug."""
    STOPPED = "stopped"
    NOT_TAKEN = "not_taken"
    """Stops the drug, and is itself no prescription."""


_STOPS = f"('{CourseStatus.STOPPED}', '{CourseStatus.NOT_TAKEN}')"
_FORM = re.compile(r"tab(let)?s?|cap(sule)?s?|oral|mg|mcg|micrograms?|g|ml")
_ASSUMED_SUPPLY_DAYS = 90


def settle_courses(terms: Sequence["Term"], ledger: ImportLog) -> None:
    """Make `courses_ended(entry, stop_date, standing)` for the prescriptions of patients who have any status or end.

    A standing order is active, or has an end of its own. A stop ends the earlier prescriptions of the same drug
    and strength, or of any strength if it names none. A stop of another strength may be a change of dose, so it ends
    only those whose supply had run out.
    """
    drugs = [(at, *_drug_and_strength(term)) for at, term in enumerate(terms) if term.kind == Kind.MEDICATION]
    ledger.tabulate("strengths", drugs, settled=pa.int32(), drug=pa.string(), strength=pa.string())
    ledger.execute(f"""
        CREATE TABLE orders AS
        SELECT entry, person, drug, strength, value, status, coalesce(date, last_day) AS began, CASE
            -- What is already stopped cannot last until the end that was planned for it.
            WHEN status IN {_STOPS} THEN if(stop_date BETWEEN began AND last_day, stop_date, began)
            WHEN stop_date NOT NULL THEN greatest(stop_date, began) END AS ended,
            coalesce(status = '{CourseStatus.ACTIVE}', false) OR ended NOT NULL AS standing
        FROM kept JOIN strengths USING (settled)
        WHERE person IN (SELECT person FROM placed WHERE status NOT NULL OR stop_date NOT NULL);

        CREATE TABLE courses_ended AS
        WITH stops AS (
            SELECT DISTINCT person, drug, strength, began, ended, status IS NULL OR status IN {_STOPS} AS is_decision
            FROM orders WHERE ended NOT NULL
        ), overruled AS (
            SELECT entry, min(stops.ended) AS stopped FROM orders JOIN stops USING (person, drug) WHERE CASE
                WHEN stops.strength NOT IN ('', orders.strength) THEN NOT standing AND orders.began < stops.began
                    AND coalesce(value, {_ASSUMED_SUPPLY_DAYS}) <= stops.ended - orders.began
                WHEN standing THEN is_decision AND orders.began < stops.began
                ELSE orders.began < stops.ended OR orders.began = stops.began END
            GROUP BY entry
        )
        SELECT entry, least(ended, stopped) AS stop_date, standing FROM orders LEFT JOIN overruled USING (entry);
        DROP TABLE orders
    """)


def _drug_and_strength(term: "Term") -> tuple[str, str]:
    """A name's words and its numbers. With no numbers, a product's code stands for its strength."""
    name = term.name.lower()
    drug = " ".join(word for word in re.findall(r"[^\W\d_]+", name) if not _FORM.fullmatch(word))
    strength = " ".join(re.findall(r"\d+(?:\.\d+)?", name))
    return drug or term.code, strength or ("" if term.system == System.ATC else term.code)
