"""The tuning database. docs/database.md describes the format.

This module, `location`, `peek`, `records` and `starter` load neither SQLAlchemy nor Alembic.
"""

from tuner.db.errors import DatabaseError

__all__ = ["DatabaseError"]
