import sqlalchemy as sa
from alembic.script import ScriptDirectory

from tuner.db import migrations, schema
from tuner.db.revisions import REVISIONS, VERSION_TABLE


def test_the_known_revisions_are_the_migrations():
    scripts = ScriptDirectory.from_config(migrations.configuration())
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == REVISIONS


def layout(build):
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        build(connection)
        inspector = sa.inspect(connection)
        tables = {
            table: (
                [{**one, "type": str(one["type"])} for one in inspector.get_columns(table)],
                inspector.get_pk_constraint(table),
                sorted(inspector.get_foreign_keys(table), key=lambda key: key["name"]),
                inspector.get_indexes(table),
                inspector.get_check_constraints(table),
            )
            for table in inspector.get_table_names()
            if table != VERSION_TABLE
        }
    engine.dispose()
    return tables


def test_the_migrations_build_the_schema():
    migrated = layout(migrations.upgrade)
    assert migrated.keys() == schema.metadata.tables.keys()
    assert migrated == layout(schema.metadata.create_all)
