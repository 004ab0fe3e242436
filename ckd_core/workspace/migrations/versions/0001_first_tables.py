"""Create the first tables."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Float, Integer, Text, UniqueConstraint

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table("settings", Column("key", Text, primary_key=True), Column("value", JSON, nullable=False))
    op.create_table(
        "policies",
        Column("id", Integer, primary_key=True),
        Column("synthetic", Boolean, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("model", "horizon", "reason", "actor", "created")),
        Column("version", Integer, nullable=False),
        *(Column(name, JSON, nullable=False) for name in ("cutoffs", "names", "local")),
        UniqueConstraint("synthetic", "model", "horizon", "version", name="one_policy_a_version"),
    )
    op.create_table(
        "jobs",
        Column("id", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("kind", "subject", "actor", "state", "message", "created")),
        *(Column(name, JSON, nullable=False) for name in ("request", "process")),
        Column("synthetic", Boolean, nullable=False),
        Column("fraction", Float, nullable=False),
    )
    op.create_table(
        "reviews",
        Column("id", Integer, primary_key=True),
        Column("dataset", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("only_in", "patient_id", "state", "note", "actor")),
        Column("until", Text),
        Column("created", Text, nullable=False),
    )
    op.create_table(
        "alerts",
        Column("id", Integer, primary_key=True),
        Column("dataset", Text, nullable=False, index=True),
        Column("version", Integer, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("patient_id", "provider", "question", "tier", "model")),
        *(Column(name, Text, nullable=False) for name in ("state", "created")),
        *(Column(name, Boolean, nullable=False) for name in ("reached", "mailed")),
        Column("risk", Float, nullable=False),
        Column("earlier_risk", Float),
        Column("closed_because", Text),
    )
    op.create_table(
        "services",
        Column("id", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("dataset", "outcome", "action", "label", "cutoffs")),
        *(Column(name, Text, nullable=False) for name in ("reason", "actor", "created")),
        *(Column(name, Text) for name in ("model", "replaced")),
        Column("version", Integer, nullable=False),
        UniqueConstraint("dataset", "outcome", "version", name="one_decision_a_version"),
    )
