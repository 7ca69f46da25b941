"""What `tune show` and `tune report` tell of a tuning, and of what stayed in Python."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tunings", sa.Column("account", sa.Text))
    op.create_table(
        "remarks",
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("function", sa.Text, nullable=False),
        sa.Column("account", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_remarks"),
    )
