"""Small things that a site has said once, such as its KFRE region and how its files are read."""

from typing import Any

from sqlalchemy import delete, insert, select

from ckd_core.workspace.database import Database
from ckd_core.workspace.tables import settings


def recall(database: Database, key: str) -> Any:
    """The stored JSON value, or None."""
    with database.reading() as connection:
        return connection.scalar(select(settings.c.value).where(settings.c.key == key))


def remember(database: Database, key: str, value: Any) -> None:
    with database.writing() as connection:
        connection.execute(delete(settings).where(settings.c.key == key))
        connection.execute(insert(settings).values(key=key, value=value))


def starting_with(database: Database, prefix: str) -> list[Any]:
    """The values of all such keys."""
    with database.reading() as connection:
        return list(connection.scalars(select(settings.c.value).where(settings.c.key.startswith(prefix))))
