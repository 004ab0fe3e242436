"""Alerts for actions as well as tiers, and the actions that a mark covers.

The versions that are already stored count as judged, so that an upgrade raises no alert.
"""

import json

from alembic import context, op
from sqlalchemy import JSON, Boolean, Column, Float, column, table

from ckd_core.workspace.text import AnyText

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    with op.batch_alter_table("alerts") as alerts:
        for name, kind in {
            "question": AnyText,
            "tier": AnyText,
            "model": AnyText,
            "reached": Boolean,
            "risk": Float,
        }.items():
            alerts.alter_column(name, existing_type=kind, nullable=True)
        alerts.add_column(Column("urgency", AnyText))
        alerts.add_column(Column("action", AnyText))
    op.add_column("reviews", Column("covers", JSON))
    root, judged = context.config.attributes["root"], {}
    for folder in (root / "datasets").glob("*") if root else ():
        if stamps := sorted(folder.glob("*/artefact.json"), key=lambda path: int(path.parent.name)):
            judged[json.loads(stamps[0].read_bytes())["id"]] = int(stamps[-1].parent.name)
    rows = [{"key": f"actions-alerted-through:{first}", "value": version} for first, version in judged.items()]
    op.bulk_insert(table("settings", column("key", AnyText), column("value", JSON)), rows)
