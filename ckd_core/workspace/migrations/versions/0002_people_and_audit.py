"""People, their sign-ins and roles, and the audit log."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Integer, Text, UniqueConstraint

revision = "0002"
down_revision = "0001"

_REFUSAL = "The audit log is append-only"


def upgrade() -> None:
    op.create_table(
        "people",
        Column("id", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("issuer", "subject", "name", "email")),
        Column("suspended", Boolean, nullable=False),
        UniqueConstraint("issuer", "subject", name="one_person_a_subject"),
    )
    op.create_table(
        "sign_ins",
        Column("key", Text, primary_key=True),
        Column("person", Integer, nullable=False, index=True),
        Column("groups", JSON, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("started", "expires")),
    )
    op.create_table("grants", *(Column(name, Text, primary_key=True) for name in ("holder", "role", "clinic")))
    op.create_table(
        "audit",
        Column("id", Integer, primary_key=True),
        Column("at", Text, nullable=False, index=True),
        Column("person", Integer),
        *(Column(name, Text, nullable=False) for name in ("actor", "via", "action", "dataset", "patient", "detail")),
    )
    if op.get_bind().dialect.name == "sqlite":
        for change in ("UPDATE", "DELETE"):
            op.execute(
                f"CREATE TRIGGER audit_no_{change.lower()} BEFORE {change} ON audit "
                f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
            )
    else:
        op.execute(
            "CREATE OR REPLACE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$"
        )
        op.execute(
            "CREATE TRIGGER audit_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON audit "
            "FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()"
        )
