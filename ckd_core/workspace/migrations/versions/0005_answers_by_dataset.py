"""Give each dataset its own answers about columns, and a job that filled the disk a state of its own.

The first release shared one set of answers among all files with the same headers, so the stored set may be another
dataset's. An answer is taken from what the dataset's own import recorded. One that cannot be is asked again.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from alembic import context, op
from sqlalchemy import JSON, column, select, table

revision = "0005"
down_revision = "0004"

_settings = table("settings", column("key"), column("value", JSON))
_audit = table("audit", column("at"), column("action"))
_jobs = table("jobs", column("state"), column("message"))

_STORED_UNITS = {"acr": "mg/g", "pcr": "mg/g", "hba1c": "pct", "followup": "days"}
_STORED_UNITS |= dict.fromkeys(("creatinine", "phosphate", "calcium"), "mg/dl")
_STORED_UNITS |= dict.fromkeys(("albumin", "haemoglobin"), "g/dl")
_ROLES_ASKED = {"krt_timing": ("event", "on_krt"), "age_timing": ("age",), "time_unit": ("visit_time",)}

_ByHeader = dict[tuple[str, str], str]


def upgrade() -> None:
    connection = op.get_bind()
    is_shared = _settings.c.key.like("answers:%")
    shared = {row.key: row.value for row in connection.execute(select(_settings).where(is_shared))}
    connection.execute(_settings.delete().where(is_shared))
    deletions = connection.scalars(select(_audit.c.at).where(_audit.c.action == "Deleted a dataset")).all()
    root = context.config.attributes["root"]
    versions = _versions(root) if root else []
    for name, newest in {version["name"]: version["id"] for version in versions}.items():
        found: _ByHeader = {}
        for version in (each for each in versions if each["name"] == name):
            alike = [each for each in versions if each["layout"] == version["layout"]]
            # A dataset that has since been deleted may have been the last to answer.
            is_own = alike[-1] is version and all(at < version["created"] for at in deletions)
            with suppress(OSError, ValueError):
                later = _answers(version["folder"], shared.get(f"answers:{version['layout']}", {}), is_own)
                found = _joined(found, later, in_doubt=any(each["name"] != name for each in alike))
        kept: dict[str, dict[str, str]] = {}
        for (header, key), answer in found.items():
            if answer:
                kept.setdefault(header, {})[key] = answer
        if kept:
            connection.execute(_settings.insert().values(key=f"answers:{newest}", value=kept))
    filled_the_disk = (_jobs.c.state == "failed") & _jobs.c.message.like("%Free some space, then try again.")
    connection.execute(_jobs.update().where(filled_the_disk).values(state="disk full"))


def _versions(root: Path) -> list[dict[str, Any]]:
    """Of every upload, oldest first."""
    found = []
    for layout in root.glob("datasets/*/*/layout.txt"):
        with suppress(OSError, ValueError):
            stamp = json.loads(layout.with_name("artefact.json").read_bytes())
            found.append(stamp | {"layout": layout.read_text(), "folder": layout.parent})
    return sorted(found, key=lambda version: version["created"])


def _joined(earlier: _ByHeader, later: _ByHeader, in_doubt: bool) -> _ByHeader:
    """A role moves to its later column. A unit that changed while it was shared may be the other dataset's."""
    moved = {answer for (_, key), answer in later.items() if key == "role"} - {"extra", "ignore", "code"}
    joined = {place: answer for place, answer in earlier.items() if place[1] != "role" or answer not in moved} | later
    for place, answer in later.items():
        if in_doubt and place[1].endswith("_unit") and earlier.get(place, answer) != answer:
            joined[place] = ""
    return joined


def _answers(folder: Path, shared: dict[str, Any], is_own: bool) -> _ByHeader:
    report = json.loads((folder / "import_report.json").read_bytes())
    columns = report["columns"]

    def headers(*roles: str) -> list[str]:
        return [each["header"] for each in columns if each["role"] in roles]

    found: _ByHeader = {}
    given = {" ".join(header.casefold().split()): role for header, role in shared.get("roles", {}).items()}
    for each in columns:
        header, role = each["header"], each["role"]
        concerned = header.casefold() in given or (not is_own and role in set(given.values()) - {"extra", "code"})
        if concerned and is_own:
            found[header, "role"] = given[header.casefold()]
        # A header that was read in two ways, in two tables, was given no role.
        elif concerned and all(other["role"] == role for other in columns if other["header"] == header):
            found[header, "role"] = role
    outcome = json.loads((folder / "contents.json").read_bytes()).get("outcome")
    if shared.get("outcome") and outcome:
        found |= {(header, "outcome"): outcome for header in headers("event") or headers("event_date")}

    choices = dict(shared.get("choices", {})) if is_own else {}
    if (about := folder / "staged" / "about.json").exists():
        choices |= json.loads(about.read_bytes())["unit_answers"]
    elif not is_own:
        for each in columns:
            if f"{each['role']}_unit" in shared.get("choices", {}):
                found[each["header"], f"{each['role']}_unit"] = _unit_used(each, report)
    for key, answer in choices.items():
        roles = _ROLES_ASKED.get(key, (re.sub("_(unit|coding|order)$", "", key),))
        # A unit that no column of a table needed must not wait for some later header.
        about_files = [""] if about.exists() or not key.endswith("_unit") else []
        found |= {(header, key): answer for header in headers(*roles) or about_files}
    return {place: answer for place, answer in found.items() if answer}


def _unit_used(read: dict[str, Any], report: dict[str, Any]) -> str:
    """For a column of a table: the report notes each conversion. Empty if its values were not all in one unit."""
    values = report["patients"] - read["missing"]
    note = rf'Column "{re.escape(read["header"])}": converted ([\d,]+) values? from (\S+) to '
    converted = [found for each in report["notes"] if (found := re.match(note, each))]
    if not converted:
        return _STORED_UNITS.get(read["role"], "") if values else ""
    if len(converted) > 1 or int(converted[0][1].replace(",", "")) < values:
        return ""
    return converted[0][2].replace("µ", "u").lower()
