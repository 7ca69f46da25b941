"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _keyed_table("machines", _text("description"))
    _keyed_table("subgraphs", _text("text"))
    _keyed_table("recipes", _text("text"))
    _keyed_table(
        "cases",
        *map(_text, ("subgraph", "label", "family", "origin", "graph")),
        _reference("cases", "subgraph"),
    )
    op.create_index("ix_cases_subgraph", "cases", ["subgraph"])
    _create_embeddings()
    _create_measurements()
    _create_tunings()


def _create_embeddings() -> None:
    op.create_table(
        "embeddings",
        _text("case"),
        _text("encoder"),
        sa.Column("vector", sa.LargeBinary, nullable=False),
        _text("roles"),
        sa.Column("loop_width", sa.Integer, nullable=False),
        sa.Column("loops", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("case", "encoder", name="pk_embeddings"),
        _reference("embeddings", "case"),
    )


def _create_measurements() -> None:
    _keyed_table(
        "measurements",
        *map(_text, ("case", "recipe", "machine", "math", "target")),
        sa.Column("threads", sa.Integer, nullable=False),
        _text("status"),
        sa.Column("seconds", sa.Double),
        sa.Column("repeats", sa.Integer, nullable=False),
        sa.Column("spread", sa.Double),
        *(_reference("measurements", column) for column in ("case", "recipe", "machine")),
        sa.CheckConstraint(
            "(status = 'ok') = (seconds IS NOT NULL)", name="ck_measurements_seconds"
        ),
    )
    op.create_index("ix_measurements_case", "measurements", ["case"])


def _create_tunings() -> None:
    op.create_table(
        "tunings",
        _text("program"),
        sa.Column("size_class", sa.BigInteger, nullable=False),
        *map(_text, ("machine", "math", "target", "stamp")),
        sa.Column("size_bytes", sa.BigInteger, nullable=False),
        _text("function"),
        _text("winner"),
        sa.Column("original_seconds", sa.Double),
        sa.Column("tuned_seconds", sa.Double),
        sa.Column("trials", sa.Integer, nullable=False),
        sa.Column("neighbour", sa.Text),
        _text("plan"),
        _text("source"),
        sa.PrimaryKeyConstraint(
            "program", "size_class", "machine", "math", "target", name="pk_tunings"
        ),
    )


def _keyed_table(name: str, *items: sa.schema.SchemaItem) -> None:
    op.create_table(name, _text("key"), *items, sa.PrimaryKeyConstraint("key", name=f"pk_{name}"))


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, sa.Text, nullable=False)


def _reference(table: str, column: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{column}s.key"], name=f"fk_{table}_{column}")
