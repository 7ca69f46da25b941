"""The current tables. A change here needs a migration, and its name in `revisions.REVISIONS`."""

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

# SQLite can only alter a constraint that has a name.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

machines = Table(
    "machines",
    metadata,
    Column("key", Text, primary_key=True),
    Column("description", Text, nullable=False),
)

subgraphs = Table(
    "subgraphs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("text", Text, nullable=False),
)

cases = Table(
    "cases",
    metadata,
    Column("key", Text, primary_key=True),
    Column("subgraph", Text, ForeignKey("subgraphs.key"), nullable=False, index=True),
    Column("label", Text, nullable=False),
    Column("family", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("graph", Text, nullable=False),
)

embeddings = Table(
    "embeddings",
    metadata,
    Column("case", Text, ForeignKey("cases.key"), primary_key=True),
    Column("encoder", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
    Column("roles", Text, nullable=False),
    Column("loop_width", Integer, nullable=False),
    Column("loops", LargeBinary, nullable=False),
)

recipes = Table(
    "recipes",
    metadata,
    Column("key", Text, primary_key=True),
    Column("text", Text, nullable=False),
)

measurements = Table(
    "measurements",
    metadata,
    Column("key", Text, primary_key=True),
    Column("case", Text, ForeignKey("cases.key"), nullable=False, index=True),
    Column("recipe", Text, ForeignKey("recipes.key"), nullable=False),
    Column("machine", Text, ForeignKey("machines.key"), nullable=False),
    Column("math", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("threads", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("seconds", Double),
    Column("repeats", Integer, nullable=False),
    Column("spread", Double),
    CheckConstraint("(status = 'ok') = (seconds IS NOT NULL)", name="ck_measurements_seconds"),
)

# A tuning refers to no other row, so measurements can be pruned from under it.
tunings = Table(
    "tunings",
    metadata,
    Column("program", Text, primary_key=True),
    Column("size_class", BigInteger, primary_key=True),
    Column("machine", Text, primary_key=True),
    Column("math", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
    Column("function", Text, nullable=False),
    Column("winner", Text, nullable=False),
    Column("original_seconds", Double),
    Column("tuned_seconds", Double),
    Column("trials", Integer, nullable=False),
    Column("neighbour", Text),
    Column("plan", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("account", Text),
)

remarks = Table(
    "remarks",
    metadata,
    Column("key", Text, primary_key=True),
    Column("function", Text, nullable=False),
    Column("account", Text, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("key", Text, primary_key=True),
    Column("machine", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("text", Text, nullable=False),
)
