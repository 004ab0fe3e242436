"""The id that ties a PostgreSQL database to its workspace's folder."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table("pairing", Column("id", Text, primary_key=True))
