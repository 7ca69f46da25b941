"""Create or upgrade the schema. This is the only package that loads Alembic."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

# Alembic keeps the running migration in module globals.
_running = threading.Lock()


def configuration() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection) -> None:
    """Bring the database to the newest revision, inside the caller's transaction."""
    config = configuration()
    config.attributes["connection"] = connection
    with _running:
        command.upgrade(config, "head")
