import sqlalchemy as sa
from alembic import command
from alembic.script import ScriptDirectory

from tests.db.samples import RECORDS, tuning
from tuner.db import migrations, rows, schema
from tuner.db.database import _TABLES, Database
from tuner.db.merging import merge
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


def test_a_database_of_the_first_revision_is_merged_unchanged_and_opens_whole(tmp_path):
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    engine, config = sa.create_engine(f"sqlite:///{old}"), migrations.configuration()
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0001")
        for record in (*RECORDS, tuning()):
            row = {name: x for name, x in rows.to_row(record).items() if name != "account"}
            config.attributes["connection"].execute(_TABLES[type(record)].insert(), row)
    engine.dispose()
    before = old.read_bytes()
    merge([old], new)
    assert old.read_bytes() == before
    for path in (old, new):
        with Database(path) as database:
            assert (set(database.records()), database.tunings()) == (set(RECORDS), [tuning()])
